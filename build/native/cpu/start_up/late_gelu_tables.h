// ggml fills two tables of 65,536 GELU values as the module loads, which is half the cost of a launch.
// Only operators read them, so here they are filled before the first graph is computed. For ggml-cpu.c alone.
#include <pthread.h>

#include "vec.h"

static void fill_gelu_tables(void) {
    for (int half = 0; half < 1 << 16; half++) {
        const float value = ggml_table_f32_f16[half];
        ggml_table_gelu_f16[half] = GGML_CPU_FP32_TO_FP16(ggml_gelu_f32(value));
        ggml_table_gelu_quick_f16[half] = GGML_CPU_FP32_TO_FP16(ggml_gelu_quick_f32(value));
    }
}

static pthread_once_t gelu_tables_filled = PTHREAD_ONCE_INIT;

// ggml's own two assignments become constants that nothing reads, which the compiler drops.
static ggml_fp16_t unread_table[1 << 16];
#define ggml_table_gelu_f16 unread_table
#define ggml_table_gelu_quick_f16 unread_table
#define ggml_gelu_f32(value) 0.0f
#define ggml_gelu_quick_f32(value) 0.0f

// As in yielding.h, one macro tells the definition from the call, which is in ggml_graph_compute.
#define ggml_cpu_init(parameters) VARIANTKIT_CPU_INIT_##parameters
#define VARIANTKIT_CPU_INIT_void (ggml_cpu_init)(void)
#define VARIANTKIT_CPU_INIT_ ((ggml_cpu_init)(), (void)pthread_once(&gelu_tables_filled, fill_gelu_tables))
