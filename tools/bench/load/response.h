/* Checks an HTTP/1.1 response as its bytes arrive. The origin is ours, so only one answer is
 * right: 200, with a body of known size that is framed by Content-Length. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { RESPONSE_MAX_HEAD = 4096 };

struct response {
    size_t body_left;
    bool head_complete;
    size_t head_length;
    char head[RESPONSE_MAX_HEAD + 1];
};

/* Exits unless this is the head of the right answer, in either version of HTTP. */
void response_check_head(size_t status, size_t announced_bytes, size_t body_bytes);

/* Starts over. A head without Content-Length, as CONNECT gets, counts as an empty body. */
void response_expect(struct response *response, size_t body_bytes);

/* Returns whether these bytes complete the response. Exits if it is not the one expected. */
bool response_take(struct response *response, const char *bytes, size_t count);
