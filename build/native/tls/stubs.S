// Each of OpenSSL's functions, as a stub that asks library.c for the real one and jumps there with the same arguments.
// It saves the registers that can hold arguments. OpenSSL passes integers, pointers and at most one double.
#ifdef __APPLE__
#define SYMBOL(name) _##name
#define HIDDEN .private_extern
#define STRINGS .cstring
#define PAGE(label) label@PAGE
#define OFFSET(label) label@PAGEOFF
#elif defined(_WIN32)
#define SYMBOL(name) name
#define HIDDEN .globl // PE has no such thing, so windows.cmake keeps them out of the exports
#define STRINGS .section .rdata, "dr"
#else
#define SYMBOL(name) name
#define HIDDEN .hidden
#define STRINGS .section .rodata
#define PAGE(label) label
#define OFFSET(label) :lo12:label
#endif
#define STUB(name) stub SYMBOL(name), #name

    .text
#if defined(__x86_64__)
.macro forward_with_name
    lea 1f(%rip), %r11
    jmp forward
.endm

forward:
#ifdef _WIN32
    // A double may be in any of four registers, and a callee gets 32 bytes of the stack for its own use.
    .irp register, rcx, rdx, r8, r9
    push %\register
    .endr
    sub $104, %rsp
    .irp number, 0, 1, 2, 3
    movups %xmm\number, 32 + 16 * \number(%rsp)
    .endr
    mov %r11, %rcx
    call variantkit_tls_function
    .irp number, 0, 1, 2, 3
    movups 32 + 16 * \number(%rsp), %xmm\number
    .endr
    add $104, %rsp
    .irp register, r9, r8, rdx, rcx
    pop %\register
    .endr
    jmp *%rax
#else
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    push %\register
    .endr
    sub $16, %rsp
    movups %xmm0, (%rsp)
    mov %r11, %rdi
    call SYMBOL(variantkit_tls_function)
    mov %rax, %r11
    movups (%rsp), %xmm0
    add $16, %rsp
    .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
    .endr
    jmp *%r11
#endif
#elif defined(__aarch64__)
.macro forward_with_name
    adrp x16, PAGE(1f)
    add x16, x16, OFFSET(1f)
    b forward
.endm

    .p2align 2
forward:
    stp x29, x30, [sp, #-96]!
    mov x29, sp
    stp x0, x1, [sp, #16]
    stp x2, x3, [sp, #32]
    stp x4, x5, [sp, #48]
    stp x6, x7, [sp, #64]
    str x8, [sp, #80]
    str d0, [sp, #88]
    mov x0, x16
    bl SYMBOL(variantkit_tls_function)
    mov x16, x0
    ldp x0, x1, [sp, #16]
    ldp x2, x3, [sp, #32]
    ldp x4, x5, [sp, #48]
    ldp x6, x7, [sp, #64]
    ldr x8, [sp, #80]
    ldr d0, [sp, #88]
    ldp x29, x30, [sp], #96
    br x16
#else
#error "there are no stubs for this architecture"
#endif

.macro stub symbol, name
    .globl \symbol
    HIDDEN \symbol
\symbol:
    forward_with_name
    STRINGS
1:  .asciz "\name"
    .text
.endm

#include "functions.inc"

#ifdef __ELF__
    .section .note.GNU-stack, "", %progbits
#endif
