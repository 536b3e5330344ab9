/* Comes before every source under MSVC and clang-cl. With /fp:precise, clang-cl and MSVC before 2022 may fuse a product
 * and a sum, which rounds differently from one CPU level to the next. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma fp_contract(off)
#endif
