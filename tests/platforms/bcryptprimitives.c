/* Rust's standard library, and so Polars, draws random bytes from a system DLL that Wine 8 lacks. This stands in. */
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, (ULONG)count); }
