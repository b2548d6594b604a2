/* Requests on their way from the admin server's thread to the control thread, and their answers on the way
 * back. */
#include "admin/api/handlers.h"
#include "admin/api/traffic_search.h"
#include "internal.h"

#include "keygate/control/stopgap.h"

#include <stdlib.h>

enum {
    PATIENCE_MS = 20, /* in which the control thread handles a call, unless something holds it up */
    SWEEPS_ALLOWED = 2,
    RESTRICTION_MAX = 64 * 1024,
};

struct web_call {
    struct link link; /* in the queued calls or the answered ones, under their mutex */
    struct web *web;
    struct web_request request;
    struct actor peer;
    struct buffer body;

    /* The control thread writes these. The response is written only for a page. */
    atomic_bool is_handled;
    struct admin_wait wait;
    struct buffer response;
    struct job search;

    /* These are the other thread's. */
    struct link own_link;
    atomic_bool is_unwanted;  /* which a search reads */
    web_answer_taker *answer; /* NULL once it is abandoned */
    void *context;
    bool is_considered; /* for a stopgap */
    enum restriction restriction;
    struct stopgap stopgap;
    unsigned sweeps; /* that it has been held up for */
    size_t streams_cut;
};

static void call_free(struct web_call *call)
{
    stopgap_lift(call->web->control, &call->stopgap);
    list_remove(&call->own_link);
    json_decref(call->wait.reply.body);
    sandbox_release(call->wait.reply.joined);
    buffer_free(&call->body);
    buffer_free(&call->response);
    explicit_bzero(call, sizeof *call);
    free(call);
}

static void put(struct web_call *call, struct list *list, const struct web_bell *bell)
{
    pthread_mutex_t *mutex = &call->web->mutex;
    pthread_mutex_lock(mutex);
    list_append(list, &call->link);
    pthread_mutex_unlock(mutex);
    web_ring(bell);
}

/* NULL if there is none. */
static struct web_call *take(struct web *web, struct list *list)
{
    pthread_mutex_lock(&web->mutex);
    struct link *link = list_pop(list);
    pthread_mutex_unlock(&web->mutex);
    return link ? CONTAINER_OF(link, struct web_call, link) : NULL;
}

struct web_call *web_call_start(struct web *web, const struct web_request *request, struct buffer *body,
                                web_answer_taker *answer, void *context)
{
    struct web_call *call = malloc(sizeof *call);
    if (!call)
        return NULL;
    *call = (struct web_call){
        .web = web,
        .request = *request,
        .body = *body,
        .response = { .sensitive = true, .cap = WEB_RESPONSE_MAX },
        .answer = answer,
        .context = context,
        .is_considered = strcmp(request->method, "POST") != 0 || body->len > RESTRICTION_MAX,
    };
    *body = (struct buffer){ .sensitive = true };
    if (request->local) {
        call->peer = *request->local;
        call->request.local = &call->peer;
    }
    if (!call->is_considered)
        timer_set(&web->patience, PATIENCE_MS);
    list_append(&web->calls, &call->own_link);
    put(call, &web->queued, &web->control_bell);
    return call;
}

static void consider_stopgap(struct web_call *call)
{
    struct web *web = call->web;
    const struct web_request *request = &call->request;
    struct token token;
    if (call->is_considered || call->is_handled)
        return;
    call->is_considered = true;
    if (!request->local && !web_copy_bearer(web, request, &token))
        return;
    struct requester requester = { .is_remote = !request->local, .token = request->local ? NULL : &token };
    json_t *input = call->body.len > 0
                        ? view_parse(buffer_slice(&call->body), JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL)
                        : NULL;
    if (call->body.len == 0 || json_is_object(input))
        call->restriction = admin_stopgap_for(
            web->control, &(struct admin_call){ request->method, request->path, input, NULL }, &requester,
            &call->stopgap);
    if (call->restriction == RESTRICTION_WITH_STOPGAP)
        call->streams_cut = stopgap_apply(web->control, &call->stopgap);
    json_decref(input);
}

void web_calls_apply_stopgaps(struct web *web)
{
    LIST_EACH(link, &web->calls)
        consider_stopgap(CONTAINER_OF(link, struct web_call, own_link));
}

void web_calls_end_uninformed(struct web *web)
{
    LIST_EACH(link, &web->calls) {
        struct web_call *call = CONTAINER_OF(link, struct web_call, own_link);
        if (call->restriction == RESTRICTION_WITH_STOPGAP && !call->is_handled &&
            call->sweeps++ == SWEEPS_ALLOWED)
            IGNORE_RESULT(overlap_end_uninformed());
    }
}

void web_call_abandon(struct web_call *call)
{
    if (!call)
        return;
    struct web *web = call->web;
    call->answer = NULL;
    call->is_unwanted = true;
    consider_stopgap(call);
    pthread_mutex_lock(&web->mutex);
    bool is_dropped = call->link.list == &web->queued && call->restriction == RESTRICTION_NONE;
    if (is_dropped)
        list_remove(&call->link);
    pthread_mutex_unlock(&web->mutex);
    if (is_dropped)
        call_free(call);
}

static void write_reply(struct web_call *call)
{
    json_t *streams_cut = json_object_get(call->wait.reply.body, "streams_cut");
    json_integer_set(streams_cut, json_integer_value(streams_cut) + (json_int_t)call->streams_cut);
    web_write_reply(&call->request, call->wait.reply, call->request.keep_alive, &call->response);
    call->wait.reply.body = NULL;
}

/* The tag is a reference of its own. */
static struct passed_stream write_upgrade(struct web_call *call)
{
    const struct admin_reply *reply = &call->wait.reply;
    buffer_printf(&call->response,
                  "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " RUN_PROTOCOL
                  "\r\n" RUN_TALLY_FIELD ": %s\r\n\r\n",
                  text_at(reply->body, "tally"));
    sandbox_hold(reply->joined);
    return (struct passed_stream){ .tag = reply->joined,
                                   .serial = (uint64_t)number_at(reply->body, "serial") };
}

void web_calls_collect(struct web *web)
{
    for (struct web_call *call; (call = take(web, &web->answered));) {
        struct passed_stream joined = { 0 };
        if (call->answer && call->wait.reply.joined)
            joined = write_upgrade(call);
        else if (call->answer && call->request.is_api)
            write_reply(call);
        if (call->answer)
            call->answer(call->context, &call->response, joined);
        call_free(call);
    }
}

static void send_back(struct admin_wait *wait)
{
    struct web_call *call = CONTAINER_OF(wait, struct web_call, wait);
    put(call, &call->web->answered, &call->web->own_bell);
}

static void search(struct job *job)
{
    struct web_call *call = CONTAINER_OF(job, struct web_call, search);
    json_t *input = call->wait.reply.body;
    call->wait.reply = traffic_search(call->web->control->log_path.text, input, &call->is_unwanted);
    json_decref(input);
}

static void after_search(struct job *job)
{
    struct web_call *call = CONTAINER_OF(job, struct web_call, search);
    if (!job->is_whole) {
        json_decref(call->wait.reply.body);
        call->wait.reply = admin_refusal(503, "the server is out of memory");
    }
    send_back(&call->wait);
}

static void start_search(struct web_call *call)
{
    struct web *web = call->web;
    call->search = (struct job){ .work = search, .done = after_search };
    if (!web->searches)
        web->searches = jobs_new(jobs_loop(web->jobs));
    if (web->searches)
        jobs_add(web->searches, &call->search);
    else
        after_search(&call->search);
}

static void handle_with(void *context, struct policy_reading *reading)
{
    struct web_call *call = context;
    struct web *web = call->web;
    if (call->request.is_api)
        call->wait.reply = web_handle(web, &call->request, reading, buffer_slice(&call->body));
    else
        web_write_page(web, &call->request, call->request.keep_alive, &call->response);
    call->is_handled = true;
    call->wait.ready = send_back;
    if (call->wait.reply.is_search)
        start_search(call);
    else if (call->wait.reply.is_unconfirmed)
        admin_confirm(web->control, &call->wait);
    else
        send_back(&call->wait);
}

static void handle(struct web_call *call)
{
    struct web *web = call->web;
    if (web_reloads(web, &call->request))
        policy_reading_start(web->jobs, &web->control->home, handle_with, call);
    else
        handle_with(call, NULL);
}

/* One at a time, so that the control thread's other work gets its turn in between. */
void web_calls_handle_one(struct web *web)
{
    struct web_call *call = take(web, &web->queued);
    if (!call)
        return;
    handle(call);
    web_ring(&web->control_bell);
}

void web_calls_finish(struct web *web)
{
    LIST_EACH(link, &web->calls)
        CONTAINER_OF(link, struct web_call, own_link)->is_unwanted = true;
    for (struct web_call *call; (call = take(web, &web->queued));)
        handle(call);
    jobs_wait(web->jobs);
    jobs_free(web->searches);
    web->searches = NULL;
    LIST_EACH(link, &web->calls) {
        struct web_call *call = CONTAINER_OF(link, struct web_call, own_link);
        list_remove(&call->wait.confirmation.link);
        list_remove(&call->link);
        call_free(call);
    }
}
