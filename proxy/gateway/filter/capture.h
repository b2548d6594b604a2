/* Holds a response back whole, until the tokens in it have been stored and replaced with placeholders. */
#pragma once

#include "filter.h"

MUST_USE enum step after_storing_tokens(struct exchange *exchange, struct control_task *done);
