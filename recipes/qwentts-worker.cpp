// Speaks for the LocalAI bridge. It keeps to what every version of qwen.h has, but for `max_batch`.
#include <cstdint>

#include "qwen.h"
#include "worker.h"

namespace {

// Only a library that can batch calls may be given two at once.
template <typename Params>
auto slots_for(Params &params, int wanted, int) -> decltype(params.max_batch, 0) {
    return params.max_batch = wanted;
}

template <typename Params>
int slots_for(Params &, int, ...) {
    return 1;
}

void set_sampling(qt_tts_params &params, const worker::Values &values) {
    params.seed = static_cast<int64_t>(values.number("params.seed", static_cast<double>(params.seed)));
    params.max_new_tokens = values.count("params.max_new_tokens", params.max_new_tokens);
    params.top_k = values.count("params.top_k", params.top_k);
    params.top_p = static_cast<float>(values.number("params.top_p", params.top_p));
    params.temperature = static_cast<float>(values.number("params.temperature", params.temperature));
    params.repetition_penalty = static_cast<float>(values.number("params.repetition_penalty", params.repetition_penalty));
}

struct Stream {
    worker::Call &call;
    bool has_begun;

    bool send(const float *samples, int count, int rate) {
        if (!has_begun) call.send("rate", std::to_string(rate));
        has_begun = true;
        call.send_audio(samples, count);
        return !call.is_cancelled();
    }
};

bool send_chunk(const float *samples, int count, void *stream) {
    const int rate = 24000;  // the codec's
    return static_cast<Stream *>(stream)->send(samples, count, rate);
}

void speak(qt_context *model, worker::Call &call, int64_t seed) {
    qt_tts_params params;
    qt_tts_default_params(&params);
    params.text = call.values.text("text");
    if (const char *language = call.values.text("language")) params.lang = language;
    params.instruct = call.values.text("instructions");
    params.speaker = call.values.text("speaker");
    if (!call.audio.empty()) {
        params.ref_audio_24k = call.audio.data();
        params.ref_n_samples = static_cast<int>(call.audio.size());
        params.ref_text = call.values.text("params.ref_text");
    }
    params.seed = seed;
    set_sampling(params, call.values);
    params.cancel = worker::is_cancelled;
    params.cancel_user_data = &call;
    Stream stream = {call, false};
    if (call.values.text("stream")) {
        params.on_chunk = send_chunk;
        params.on_chunk_user_data = &stream;
    }

    qt_audio audio = {};
    const qt_status status = qt_synthesize(model, &params, &audio);
    if (status == QT_STATUS_INVALID_PARAMS || status == QT_STATUS_MODE_INVALID) throw worker::Refusal(qt_last_error());
    if (status != QT_STATUS_OK) throw std::runtime_error(qt_last_error());
    if (!stream.has_begun) stream.send(audio.samples, audio.n_samples, audio.sample_rate);
    qt_audio_free(&audio);
}

}  // namespace

worker::Engine worker::load(const Values &arguments) {
    qt_init_params params;
    qt_init_default_params(&params);
    params.talker_path = arguments.text("model");
    params.codec_path = arguments.text("codec");
    params.use_fa = arguments.count("flash-attention", params.use_fa);
    params.clamp_fp16 = arguments.count("clamp-fp16", params.clamp_fp16);
    const int slots = slots_for(params, arguments.count("parallel", 1), 0);
    const auto seed = static_cast<int64_t>(arguments.number("seed", -1));

    qt_context *model = qt_init(&params);
    if (!model) throw std::runtime_error(qt_last_error());
    return {slots, [model, seed](Call &call) { speak(model, call, seed); }};
}
