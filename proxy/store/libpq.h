/* libpq is loaded only for a shared store: with what it links, it would double the time that any command
 * takes. */
#pragma once

#include "keygate/base/error.h"

#include <libpq-fe.h>

/* clang-format off */
#define LIBPQ_FUNCTIONS(X)                                                                            \
    X(connectStartParams) X(connectPoll) X(finish) X(status) X(transactionStatus) X(socket)           \
    X(errorMessage) X(setnonblocking) X(setNoticeProcessor) X(sendQuery) X(sendQueryParams)           \
    X(setSingleRowMode) X(flush) X(consumeInput) X(isBusy) X(getResult) X(notifies) X(freemem)        \
    X(resultStatus) X(resultErrorField) X(ntuples) X(ftype) X(getisnull) X(getvalue) X(getlength) X(clear) \
    X(conninfoParse) X(conninfoFree) X(cmdTuples) X(backendPID)
/* clang-format on */

extern struct libpq {
#define X(name) __typeof__(PQ##name) *name; /* NOLINT(bugprone-macro-parentheses): it is a member's name */
    LIBPQ_FUNCTIONS(X)
#undef X
} pq;

MUST_USE bool libpq_load(struct error *error);
