/* The part of request_scan.c that finds secrets by their shape, and does what `secrets` says about each. */
#pragma once

#include "filter.h"

#include "keygate/inspect/body_forms.h"
#include "keygate/policy/secrets.h"

struct secret_search {
    struct exchange *exchange;
    enum secret_action action;
    bool is_held_whole;
    struct shape_stream streams[BODY_FORMS];
    uint64_t chain; /* see searched_blocks_pass() */

    enum secret_place place; /* that is being searched */
    bool can_mask;           /* there */
    struct buffer masks;     /* the finds that are still to be masked */

    struct found_secret found; /* the one that stopped the request, or else the first */
    struct refusal refusal;
    bool needs_person, has_raised_alarm;
};

/* See request_scan_prefers_held(). */
bool secret_search_prefers_held(const struct exchange *exchange);

/* For a request that is being decided. */
void secret_search_start(struct secret_search *search, struct exchange *exchange);
/* Whether it must start again, since what it let pass may now be stopped, masked or asked about. */
bool secret_search_is_outdated(const struct secret_search *search);
/* Says that what comes next streams, and takes up any change of the policy. */
void secret_search_stream(struct secret_search *search);

/* Each of these searches one part of the request, raises any alarm, and gives the refusal that is due. */
MUST_USE struct refusal secret_search_head(struct secret_search *search);
MUST_USE struct refusal secret_search_body(struct secret_search *search, enum body_form form,
                                           struct slice bytes, bool is_last);
MUST_USE struct refusal secret_search_trailers(struct secret_search *search, struct fields trailers);
/* Takes a message's bytes from `start` to `end`. With the last of them, it masks what is to be masked. */
MUST_USE struct refusal secret_search_message(struct secret_search *search, struct buffer *message,
                                              size_t start, size_t end);

/* Masks what is to be masked in the held body, once all of that has been searched. */
void secret_search_mask_held(struct secret_search *search);
/* How many of the body's last `count` bytes must not be sent yet. */
size_t secret_search_withheld(const struct secret_search *search, const struct body_forms *forms,
                              size_t count);

size_t secret_search_memory(const struct secret_search *search);
void secret_search_free(struct secret_search *search);
