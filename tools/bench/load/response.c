#include "response.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

void response_expect(struct response *response, size_t body_bytes)
{
    response->body_left = body_bytes;
    response->head_complete = false;
    response->head_length = 0;
}

/* Reads the number that follows `label`, or 0 if the head has no such label. */
static size_t number_after(const char *head, const char *label)
{
    const char *found = strcasestr(head, label);
    return found ? strtoul(found + strlen(label), NULL, 10) : 0;
}

void response_check_head(size_t status, size_t announced_bytes, size_t body_bytes)
{
    if (status != 200)
        errx(EXIT_FAILURE, "status %zu", status);
    if (announced_bytes != body_bytes)
        errx(EXIT_FAILURE, "Content-Length is %zu, not %zu", announced_bytes, body_bytes);
}

/* Returns how many of the bytes belong to the head. */
static size_t take_head(struct response *response, const char *bytes, size_t count)
{
    static const char blank_line[] = "\r\n\r\n";
    size_t before = response->head_length;
    size_t room = RESPONSE_MAX_HEAD - before;
    size_t copied = count < room ? count : room;
    memcpy(response->head + before, bytes, copied);
    response->head_length += copied;

    const char *end = memmem(response->head, response->head_length, blank_line, strlen(blank_line));
    if (!end && copied == room)
        errx(EXIT_FAILURE, "a response's head is over %d bytes", RESPONSE_MAX_HEAD);
    if (!end)
        return copied;

    response->head_length = (size_t)(end - response->head) + strlen(blank_line);
    response->head[response->head_length] = '\0';
    response->head_complete = true;
    response_check_head(number_after(response->head, "HTTP/1.1 "),
                        number_after(response->head, "\r\nContent-Length:"), response->body_left);
    return response->head_length - before;
}

bool response_take(struct response *response, const char *bytes, size_t count)
{
    if (!response->head_complete)
        count -= take_head(response, bytes, count);
    if (count > response->body_left)
        errx(EXIT_FAILURE, "bytes follow the end of a response");
    response->body_left -= count;
    return response->head_complete && response->body_left == 0;
}
