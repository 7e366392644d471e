// Transcribes or finds speech for the LocalAI bridge. The weights are shared, and each slot has a state of its own.
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>

#include "whisper.h"
#include "worker.h"

namespace {

const int MILLISECONDS_PER_TICK = 10;

whisper_context *model;
std::map<int, whisper_state *> states;
std::mutex states_lock;

// whisper takes a file that stops before its first tensor, or within its last, for a whole one.
struct ModelFile {
    FILE *stream;
    int reads_at_end = 0;
    bool is_cut_short = false;

    static size_t read(void *self, void *output, size_t wanted) {
        ModelFile &file = *static_cast<ModelFile *>(self);
        const size_t got = fread(output, 1, wanted, file.stream);
        const int numbers_before_a_tensor = 3;  // it finds the end by trying to read them
        if (got < wanted) file.is_cut_short |= got > 0 || ++file.reads_at_end > numbers_before_a_tensor;
        memset(static_cast<char *>(output) + got, 0, wanted - got);
        return got;
    }
};

bool is_voice_detector(FILE *stream) {
    char head[14] = {};  // a magic number, a length and a name
    const bool is_silero = fread(head, sizeof head, 1, stream) && memcmp(head + 8, "silero", 6) == 0;
    rewind(stream);
    return is_silero;
}

void require_loaded(const void *loaded, const whisper_model_loader &loader) {
    if (static_cast<ModelFile *>(loader.context)->is_cut_short) throw std::runtime_error("the model's file is cut short. Download it again.");
    if (!loaded) throw std::runtime_error("this is not a whisper model in ggml's format, or there is no memory for it");
}

// A template, so that it is passed over where whisper is too old to have these functions.
template <class Loader, class Params>
auto voice_detector(Loader *loader, Params usual) -> decltype(usual.vad_params, worker::Engine()) {
    const auto detector = whisper_vad_init_with_params(loader, {/* threads */ 1, /* GPU */ false, 0});
    require_loaded(detector, *loader);
    return {1, [detector, usual](worker::Call &call) {
        if (!call.values.text("find_speech")) throw worker::Refusal("this model only finds speech; it cannot transcribe");
        if (call.audio.empty()) return;
        const auto found = whisper_vad_segments_from_samples(detector, usual.vad_params, call.audio.data(), static_cast<int>(call.audio.size()));
        if (!found) throw std::runtime_error("finding speech failed");
        const float seconds_per_tick = MILLISECONDS_PER_TICK / 1000.0f;
        for (int i = 0; i < whisper_vad_segments_n_segments(found); i++) {
            call.send("speech", std::to_string(whisper_vad_segments_get_segment_t0(found, i) * seconds_per_tick) + " " +
                                    std::to_string(whisper_vad_segments_get_segment_t1(found, i) * seconds_per_tick));
        }
        whisper_vad_free_segments(found);
    }};
}

worker::Engine voice_detector(...) { throw std::runtime_error("this whisper is too old for a Silero model"); }

whisper_state *state_for(int slot) {
    const std::lock_guard<std::mutex> held(states_lock);
    whisper_state *&state = states[slot];
    if (!state) state = whisper_init_state(model);
    if (!state) throw std::runtime_error("there is no memory for another call; lower the model's option parallel:N");
    return state;
}

const char *language_of(const worker::Call &call) {
    const char *asked = call.values.text("language");
    const bool is_automatic = !asked || strcmp(asked, "auto") == 0;
    if (!is_automatic && whisper_lang_id(asked) < 0) {
        throw worker::Refusal(std::string("there is no language '") + asked + "'. Give a code such as en, or none.");
    }
    if (!whisper_is_multilingual(model)) return "en";
    return is_automatic ? "auto" : whisper_lang_str(whisper_lang_id(asked));
}

void send_segments(whisper_context *, whisper_state *state, int added, void *call) {
    const int count = whisper_full_n_segments_from_state(state);
    for (int i = count - added; i < count; i++) {
        const std::string start = std::to_string(whisper_full_get_segment_t0_from_state(state, i) * MILLISECONDS_PER_TICK);
        const std::string end = std::to_string(whisper_full_get_segment_t1_from_state(state, i) * MILLISECONDS_PER_TICK);
        const char *text = whisper_full_get_segment_text_from_state(state, i);
        static_cast<worker::Call *>(call)->send("segment", start + " " + end + " " + text);
    }
}

bool may_encode(whisper_context *, whisper_state *, void *call) { return !worker::is_cancelled(call); }

void transcribe(worker::Call &call, int usual_threads) {
    if (call.values.text("find_speech")) throw worker::Refusal("finding speech takes a Silero model, such as ggml-silero-v6.2.0.bin");
    if (call.audio.empty()) throw worker::Refusal("the file holds no sound");
    whisper_full_params params = whisper_full_default_params(WHISPER_SAMPLING_GREEDY);
    // LocalAI counts the machine's cores, of which a container may have few.
    const int cpus = std::max<int>(1, std::thread::hardware_concurrency());
    params.n_threads = std::min(cpus, call.values.count("threads", usual_threads > 0 ? usual_threads : params.n_threads));
    params.language = language_of(call);
    params.translate = call.values.text("translate") && whisper_is_multilingual(model);
    params.initial_prompt = call.values.text("prompt");
    params.temperature = static_cast<float>(call.values.number("temperature", 0));
    if (params.temperature < 0 || params.temperature > 1) throw worker::Refusal("temperature must be from 0 to 1");
    params.print_progress = false;
    params.new_segment_callback = send_segments;
    params.encoder_begin_callback = may_encode;
    params.abort_callback = worker::is_cancelled;
    params.new_segment_callback_user_data = params.encoder_begin_callback_user_data = params.abort_callback_user_data = &call;

    whisper_state *state = state_for(call.slot);
    const int status = whisper_full_with_state(model, state, params, call.audio.data(), static_cast<int>(call.audio.size()));
    if (status != 0) throw std::runtime_error("transcribing failed with status " + std::to_string(status));
    const bool was_detected = strcmp(params.language, "auto") == 0;
    call.send("language", was_detected ? whisper_lang_str(whisper_full_lang_id_from_state(state)) : params.language);
    call.send("duration", std::to_string(static_cast<double>(call.audio.size()) / WHISPER_SAMPLE_RATE));
}

}  // namespace

worker::Engine worker::load(const Values &arguments) {
    ModelFile file = {fopen(arguments.text("model"), "rb")};
    if (!file.stream) throw std::runtime_error(std::string("cannot open the model: ") + strerror(errno));
    whisper_model_loader loader = {
        &file,
        ModelFile::read,
        [](void *self) { return feof(static_cast<ModelFile *>(self)->stream) != 0; },
        [](void *self) { fclose(static_cast<ModelFile *>(self)->stream); },
    };
    if (is_voice_detector(file.stream)) return voice_detector(&loader, whisper_full_default_params(WHISPER_SAMPLING_GREEDY));
    model = whisper_init_with_params_no_state(&loader, whisper_context_default_params());
    require_loaded(model, loader);
    state_for(0);  // so that a device that cannot hold it fails the load
    const int threads = arguments.count("threads", 0);
    return {arguments.count("parallel", 1), [threads](Call &call) { transcribe(call, threads); }};
}
