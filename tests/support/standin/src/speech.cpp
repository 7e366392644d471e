// Speech with qwentts.cpp's interface and rules. It is a tone, a frame of it for each byte of text.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "ggml-backend.h"
#include "qwen.h"

static const int RATE = 24000, FRAME = 1920;
static thread_local std::string last_error;

struct qt_context {
    ggml_backend_t backend;
};

static bool is_gguf(const char *path) {
    char magic[5] = "";
    FILE *file = path ? fopen(path, "rb") : nullptr;
    const bool matches = file && fread(magic, 1, 4, file) == 4 && strcmp(magic, "GGUF") == 0;
    if (file) fclose(file);
    if (!matches) last_error = std::string("qt_init: cannot load ") + (path ? path : "nothing");
    return matches;
}

static qt_status failing(qt_status status, const char *why) {
    last_error = why;
    return status;
}

static const char *shown(const char *text) { return text ? text : "-"; }

const char *qt_last_error(void) { return last_error.c_str(); }

void qt_audio_free(qt_audio *audio) {
    free(audio->samples);
    *audio = {};
}

void qt_init_default_params(qt_init_params *params) { *params = {QT_ABI_VERSION, nullptr, nullptr, true, false, 1, 24.0f}; }

qt_context *qt_init(const qt_init_params *params) {
    if (!is_gguf(params->talker_path) || !is_gguf(params->codec_path)) return nullptr;
    fprintf(stderr, "loaded: codec=%s use_fa=%d max_batch=%d\n", params->codec_path, params->use_fa, params->max_batch);
    return new qt_context{ggml_backend_init_best()};
}

void qt_tts_default_params(qt_tts_params *params) {
    *params = {};
    params->abi_version = QT_ABI_VERSION;
    params->seed = -1;
    params->max_new_tokens = 2048;
    params->temperature = params->subtalker_temperature = 0.9f;
    params->top_k = params->subtalker_top_k = 50;
    params->top_p = params->subtalker_top_p = 1.0f;
    params->repetition_penalty = 1.05f;
}

qt_status qt_synthesize(qt_context *, const qt_tts_params *params, qt_audio *out) {
    if (!params->text || !*params->text) return failing(QT_STATUS_INVALID_PARAMS, "qt_synthesize: text is required");
    if (params->speaker && strcmp(params->speaker, "vivian") != 0) return failing(QT_STATUS_MODE_INVALID, "unknown speaker");
    fprintf(stderr, "speaking: lang=%s speaker=%s instruct=%s ref=%d ref_text=%s seed=%lld temperature=%g\n",
            shown(params->lang), shown(params->speaker), shown(params->instruct), params->ref_n_samples,
            shown(params->ref_text), (long long)params->seed, params->temperature);
    int frames = 0;
    for (; params->text[frames] && frames < params->max_new_tokens; frames++) {
        if (params->cancel && params->cancel(params->cancel_user_data)) {
            fputs("cancelled\n", stderr);
            return failing(QT_STATUS_CANCELLED, "cancelled");
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    *out = {(float *)malloc(sizeof(float) * FRAME * frames), FRAME * frames, RATE, 1};
    for (int i = 0; i < out->n_samples; i++) out->samples[i] = 0.5f * std::sin(i * 0.1f);
    if (!params->on_chunk) return QT_STATUS_OK;
    for (int i = 0; i < frames; i++) params->on_chunk(out->samples + i * FRAME, FRAME, params->on_chunk_user_data);
    qt_audio_free(out);
    return QT_STATUS_OK;
}
