/* The response to a request that has passed the guard, or has not. */
#include "admin/api/handlers.h"
#include "internal.h"

#include "keygate/os/clock.h"

static const char standing_fields[] =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "Cache-Control: no-store\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n";

struct answer {
    int status;
    const char *type;
    struct slice body;
    bool keep_alive;
};

static void write_answer(const struct web_request *request, struct answer answer, struct buffer *out)
{
    buffer_printf(out, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s", answer.status,
                  status_reason(answer.status), answer.type, answer.body.len, standing_fields);
    if (answer.status == 401)
        buffer_add_text(out, "WWW-Authenticate: Bearer realm=\"keygate\"\r\n");
    if (answer.status == 405)
        buffer_add_text(out, request->is_api ? "Allow: GET, POST\r\n" : "Allow: GET, HEAD\r\n");
    buffer_add_text(out, answer.keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
    if (strcmp(request->method, "HEAD") != 0)
        buffer_add(out, answer.body);
}

void web_write_reply(const struct web_request *request, struct admin_reply reply, bool keep_alive,
                     struct buffer *out)
{
    struct buffer text = { .sensitive = true, .cap = out->cap };
    view_dump(reply.body, JSON_COMPACT, &text);
    struct answer answer = { reply.status, "application/json", buffer_slice(&text), keep_alive };
    if (!reply.body || text.failed)
        answer = (struct answer){ 500, answer.type, SLICE("{\"error\":\"out of memory\"}"), keep_alive };
    write_answer(request, answer, out);
    buffer_free(&text);
    json_decref(reply.body);
}

static struct admin_reply reply_for(struct http_error http_error)
{
    return admin_refusal(http_error.status, http_error.why);
}

void web_send_error(const struct web_request *request, struct http_error http_error, struct buffer *out)
{
    web_write_reply(request, reply_for(http_error), false, out);
}

bool web_reloads(const struct web *web, const struct web_request *request)
{
    if (strcmp(request->method, "POST") != 0 || strcmp(request->path, RELOAD_PATH) != 0)
        return false;
    struct token room;
    const struct token *token = web_bearer(web, request, &room);
    return request->local || (token && token->record.rights.role == ROLE_ADMIN);
}

struct admin_reply web_handle(struct web *web, const struct web_request *request,
                              struct policy_reading *reading, struct slice body)
{
    if (request->local)
        return admin_handle_text(
            web->control, request->method, request->path, body,
            &(struct requester){ .actor = request->local->text, .web = web, .reading = reading });
    /* Asked again, since it may have been revoked while the body arrived. */
    struct token room, *token = web_bearer(web, request, &room);
    if (!token && !web_needs_no_token(request))
        return reply_for(NO_TOKEN);
    if (token)
        token->record.last_use = clock_wall();
    struct token_actor actor = token ? token_actor(token) : (struct token_actor){ "" };
    struct requester requester = {
        .actor = actor.text, .web = web, .is_remote = true, .token = token, .reading = reading
    };
    return admin_handle_text(web->control, request->method, request->path, body, &requester);
}

static void write_page(struct web *web, const struct web_request *request, const struct web_page *page,
                       bool keep_alive, struct buffer *out)
{
    struct token room, *token = web_bearer(web, request, &room);
    if (page->needs_token && !token) {
        web_write_reply(request, reply_for(NO_TOKEN), keep_alive, out);
        return;
    }
    if (token)
        token->record.last_use = clock_wall();
    struct buffer body = { 0 };
    int status = page->write(web, token, &body);
    if (body.failed)
        web_write_reply(request, reply_for(HTTP_ERROR(500, "out of memory")), keep_alive, out);
    else
        write_answer(request, (struct answer){ status, page->type, buffer_slice(&body), keep_alive }, out);
    buffer_free(&body);
}

void web_write_page(struct web *web, const struct web_request *request, bool keep_alive, struct buffer *out)
{
    const struct web_file *file = web_file_find(request->path);
    const struct web_page *page = web_page_find(request->path);
    if (page)
        write_page(web, request, page, keep_alive, out);
    else if (file)
        write_answer(request, (struct answer){ 200, web_file_type(file), file->content, keep_alive }, out);
    else
        web_write_reply(request, reply_for(HTTP_ERROR(404, "the console has no such file")), keep_alive, out);
}
