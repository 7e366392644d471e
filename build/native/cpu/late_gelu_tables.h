// ggml fills two tables of 65,536 GELU values as the module loads, which is half the cost of a launch.
// Only operators read them, so this hook fills them just before the first graph is computed.
#include "../os/os.h"
#include "vec.h"

static void variantkit_fill_gelu_tables(void) {
    ggml_cpu_init();  // it fills ggml_table_f32_f16
    for (int half = 0; half < 1 << 16; half++) {
        const float value = ggml_table_f32_f16[half];
        ggml_table_gelu_f16[half] = GGML_CPU_FP32_TO_FP16(ggml_gelu_f32(value));
        ggml_table_gelu_quick_f16[half] = GGML_CPU_FP32_TO_FP16(ggml_gelu_quick_f32(value));
    }
}

static void variantkit_fill_gelu_tables_once(void) {
    static os_once once = OS_ONCE_INIT;
    os_run_once(&once, variantkit_fill_gelu_tables);
}
