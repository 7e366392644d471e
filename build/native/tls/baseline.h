// Read before BoringSSL's bcm.cc. It drops a Keccak that uses AVX2 even when the assembly is off.
#include <../crypto/fipsmodule/keccak/internal.h>
#undef HAVE_KECCAK_X4
