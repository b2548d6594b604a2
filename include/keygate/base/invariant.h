/*
 * Contracts between parts of keygate, such as which thread may call a function, or which step may follow
 * another. No input can break one, so a broken one is a bug. Builds for tests and fuzzers abort on it. A
 * release build does not evaluate the condition, which must therefore have no effect.
 */
#pragma once

_Noreturn void invariant_fail(const char *condition, const char *file, int line);

#ifdef KEYGATE_INVARIANTS
#define INVARIANT(condition) ((condition) ? (void)0 : invariant_fail(#condition, __FILE__, __LINE__))
#else
#define INVARIANT(condition) ((void)(0 && (condition)))
#endif
