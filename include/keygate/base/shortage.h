/*
 * Finding out that memory ran short somewhere inside a piece of work.
 *
 * Buffers, arenas and jansson go on after a failed allocation, and leave a part of their content out. Code
 * that publishes a result built with them, such as a decision, a policy or a reply, runs the work inside
 * HAD_MEMORY_FOR(), and discards the result if that is false.
 */
#pragma once

#include "keygate/base/compiler.h"

/*
 * Evaluates the expression, and is false if shortage_note() was called on this thread meanwhile. The compiler
 * insists that the answer is used. Uses may be nested, and the outer one sees what the inner one saw.
 *
 *     if (!HAD_MEMORY_FOR(verdict = policy_decide(profile, request, &facts)))
 *         verdict_refuse(&verdict, OUT_OF_MEMORY);
 */
#define HAD_MEMORY_FOR(...) (shortage_scope_open(), (void)(__VA_ARGS__), shortage_scope_close())

/* The first half of HAD_MEMORY_FOR(), and for no other use. */
void shortage_scope_open(void);
/* The second half of HAD_MEMORY_FOR(), and for no other use. */
MUST_USE bool shortage_scope_close(void);

/* Reports a failed allocation that the caller's own result may not show. */
void shortage_note(void);
/* Has shortage_note() call `handler`, which may end the process, or be NULL. Call it before any thread
 * starts. */
void shortage_handle_with(void (*handler)(void));

/* malloc(), which calls shortage_note() if it fails. */
MUST_USE void *noting_malloc(size_t size);
