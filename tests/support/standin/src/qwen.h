// The stand-in's library. Like qwentts.cpp's, it has a C interface that shows nothing of ggml.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef QWEN_BUILD
#define QT_API __attribute__((visibility("default")))
#else
#define QT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Sums the first 64 bytes of `text` on a ggml backend, and prints the result. Returns 0, or -1 if there is no backend.
QT_API int qt_sum(const char *text, size_t length);

// The rest is as in version 5 of qwentts.cpp's interface, as far as the LocalAI worker uses it.
#define QT_ABI_VERSION 5

enum qt_status {
    QT_STATUS_OK = 0,
    QT_STATUS_INVALID_PARAMS = -1,
    QT_STATUS_MODE_INVALID = -2,
    QT_STATUS_GENERATE_FAILED = -3,
    QT_STATUS_OOM = -4,
    QT_STATUS_CANCELLED = -5,
};

struct qt_context;

struct qt_audio {
    float *samples;
    int n_samples, sample_rate, channels;
};

struct qt_init_params {
    int abi_version;
    const char *talker_path, *codec_path;
    bool use_fa, clamp_fp16;
    int max_batch;
    float codec_chunk_sec;
};

struct qt_tts_params {
    int abi_version;
    const char *text, *lang, *instruct, *speaker;
    const float *ref_audio_24k;
    int ref_n_samples;
    const char *ref_text;
    int64_t seed;
    int max_new_tokens;
    float temperature;
    int top_k;
    float top_p, repetition_penalty, subtalker_temperature;
    int subtalker_top_k;
    float subtalker_top_p;
    const char *dump_dir;
    bool (*cancel)(void *user_data);
    void *cancel_user_data;
    bool (*on_chunk)(const float *samples, int n_samples, void *user_data);
    void *on_chunk_user_data;
    const float *ref_spk_emb;
    int ref_spk_dim;
    const int32_t *ref_codes;
    int ref_T;
};

QT_API const char *qt_last_error(void);
QT_API void qt_audio_free(struct qt_audio *audio);
QT_API void qt_init_default_params(struct qt_init_params *params);
QT_API struct qt_context *qt_init(const struct qt_init_params *params);
QT_API void qt_tts_default_params(struct qt_tts_params *params);
QT_API enum qt_status qt_synthesize(struct qt_context *model, const struct qt_tts_params *params, struct qt_audio *out);

#ifdef __cplusplus
}
#endif
