#include "cpu_features.h"

#include <stdint.h>
#include <string.h>

#include "../os/os.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
// Register state that the OS must save, as XGETBV reports it.
enum { YMM = 0x6, ZMM = 0xE6, TILES = 0x60000 };
#define EXTENDED 0x80000001u

static const struct feature {
    const char *name;
    uint32_t leaf, subleaf, reg, bit, state;
} FEATURES[] = {
    {"sse", 1, 0, EDX, 25, 0},
    {"sse2", 1, 0, EDX, 26, 0},
    {"pni", 1, 0, ECX, 0, 0},
    {"pclmulqdq", 1, 0, ECX, 1, 0},
    {"ssse3", 1, 0, ECX, 9, 0},
    {"fma", 1, 0, ECX, 12, YMM},
    {"cx16", 1, 0, ECX, 13, 0},
    {"sse4_1", 1, 0, ECX, 19, 0},
    {"sse4_2", 1, 0, ECX, 20, 0},
    {"movbe", 1, 0, ECX, 22, 0},
    {"popcnt", 1, 0, ECX, 23, 0},
    {"aes", 1, 0, ECX, 25, 0},
    {"xsave", 1, 0, ECX, 27, 0},  // OSXSAVE: present and switched on
    {"avx", 1, 0, ECX, 28, YMM},
    {"f16c", 1, 0, ECX, 29, YMM},
    {"rdrand", 1, 0, ECX, 30, 0},
    {"bmi1", 7, 0, EBX, 3, 0},
    {"avx2", 7, 0, EBX, 5, YMM},
    {"bmi2", 7, 0, EBX, 8, 0},
    {"avx512f", 7, 0, EBX, 16, ZMM},
    {"avx512dq", 7, 0, EBX, 17, ZMM},
    {"rdseed", 7, 0, EBX, 18, 0},
    {"adx", 7, 0, EBX, 19, 0},
    {"avx512ifma", 7, 0, EBX, 21, ZMM},
    {"avx512cd", 7, 0, EBX, 28, ZMM},
    {"sha_ni", 7, 0, EBX, 29, 0},
    {"avx512bw", 7, 0, EBX, 30, ZMM},
    {"avx512vl", 7, 0, EBX, 31, ZMM},
    {"avx512vbmi", 7, 0, ECX, 1, ZMM},
    {"avx512_vbmi2", 7, 0, ECX, 6, ZMM},
    {"gfni", 7, 0, ECX, 8, 0},
    {"vaes", 7, 0, ECX, 9, YMM},
    {"vpclmulqdq", 7, 0, ECX, 10, YMM},
    {"avx512_vnni", 7, 0, ECX, 11, ZMM},
    {"avx512_bitalg", 7, 0, ECX, 12, ZMM},
    {"avx512_vpopcntdq", 7, 0, ECX, 14, ZMM},
    {"amx_bf16", 7, 0, EDX, 22, TILES},
    {"avx512_fp16", 7, 0, EDX, 23, ZMM},
    {"amx_tile", 7, 0, EDX, 24, TILES},
    {"amx_int8", 7, 0, EDX, 25, TILES},
    {"avx_vnni", 7, 1, EAX, 4, YMM},
    {"avx512_bf16", 7, 1, EAX, 5, ZMM},
    {"lahf_lm", EXTENDED, 0, ECX, 0, 0},
    {"abm", EXTENDED, 0, ECX, 5, 0},
    {"sse4a", EXTENDED, 0, ECX, 6, 0},
    {"xop", EXTENDED, 0, ECX, 11, YMM},
    {"fma4", EXTENDED, 0, ECX, 16, YMM},
};

// CPUID traps to the hypervisor in a VM, so each leaf is read once.
static const uint32_t *cpuid(uint32_t leaf, uint32_t subleaf) {
    static struct { bool known; uint32_t regs[4]; } leaves[4];
    const size_t slot = leaf == 1 ? 0 : leaf == EXTENDED ? 1 : 2 + subleaf;
    uint32_t *regs = leaves[slot].regs;
    if (!leaves[slot].known && (subleaf == 0 || cpuid(leaf, 0)[EAX] >= subleaf)) {
        __get_cpuid_count(leaf, subleaf, &regs[EAX], &regs[EBX], &regs[ECX], &regs[EDX]);
    }
    leaves[slot].known = true;
    return regs;
}

static bool are_registers_saved(uint32_t state) {
    if (state == 0) return true;
    if (!(cpuid(1, 0)[ECX] >> 27 & 1)) return false;
    if (state == ZMM && os_enables_avx512_on_first_use()) return true;
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & state) == state;
}

static bool usable(const struct feature *feature) {
    const uint32_t bits = cpuid(feature->leaf, feature->subleaf)[feature->reg];
    return (bits >> feature->bit & 1) && are_registers_saved(feature->state);
}

#elif defined(__aarch64__)
enum { HWCAP2 = 64 };

// os.h explains the columns.
static const struct feature {
    const char *name;
    unsigned hwcap_bit;
    const char *arm_name;
} FEATURES[] = {
    {"fp", 0, NULL},
    {"asimd", 1, NULL},
    {"aes", 3, NULL},
    {"pmull", 4, NULL},
    {"sha1", 5, NULL},
    {"sha2", 6, NULL},
    {"crc32", 7, NULL},
    {"atomics", 8, NULL},
    {"fphp", 9, NULL},
    {"asimdhp", 10, NULL},
    {"asimdrdm", 12, NULL},
    {"lrcpc", 15, NULL},
    {"sha3", 17, NULL},
    {"asimddp", 20, NULL},
    {"sha512", 21, NULL},
    {"sve", 22, "SVE"},
    {"asimdfhm", 23, NULL},
    {"sve2", HWCAP2 + 1, "SVE2"},
    {"i8mm", HWCAP2 + 13, "I8MM"},
    {"bf16", HWCAP2 + 14, "BF16"},
    {"sme", HWCAP2 + 23, "SME"},
    {"sme2", HWCAP2 + 37, "SME2"},
};

static bool usable(const struct feature *feature) { return os_has_arm_feature(feature->hwcap_bit, feature->arm_name); }

#else
#error "variantkit supports x86-64 and aarch64"
#endif

const char *cpu_feature_name(size_t position) {
    return position < sizeof FEATURES / sizeof *FEATURES ? FEATURES[position].name : NULL;
}

bool cpu_has(const char *name) {
    for (size_t i = 0; cpu_feature_name(i); i++) {
        if (strcmp(FEATURES[i].name, name) == 0) return usable(&FEATURES[i]);
    }
    return false;
}
