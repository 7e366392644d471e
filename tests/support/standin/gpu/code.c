// Puts device code in its section, as the GPU compilers' drivers do.
__asm__(".pushsection " SECTION ",\"a\"\n.balign 4096\n.incbin \"" CODE "\"\n.popsection");
