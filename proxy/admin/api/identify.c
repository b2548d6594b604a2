/* identify: what a leaked string is, or was */
#include "handlers.h"

#include "keygate/keys/capture.h"

enum { WORDS_MAX = 256 };

/*
 * A developer can store any text as a key, such as "Bearer". So of several finds the highest rank counts, and
 * the rank of an owner's key is only its length.
 */
#define RANK_TOP SIZE_MAX
enum { RANK_OF_MINTED = 31 }; /* below a real key of the usual length, whose leak matters more */

struct finding {
    const char *kind; /* NULL if it is unknown */
    size_t rank;
    struct sandbox *sandbox;
    char credential[NAME_SIZE];
    const struct stored_secret *secret;  /* that a key belongs to, unless it was captured */
    const struct stored_secret *current; /* if it is the newest key under its name */
    struct key_history key;
    struct token *admin_token;
};

static bool is_placeholder_of(const struct sandbox *sandbox, const char *name, struct slice text,
                              struct finding *finding)
{
    struct minted placeholder = identity_placeholder(&sandbox->identity, name);
    return minted_equal(&placeholder, text) &&
           slice_to_string(slice_of(name), finding->credential, NAME_SIZE);
}

static bool find_placeholder(const struct state *state, struct slice text, struct finding *finding)
{
    const struct captured *captured = captured_by_placeholder(&finding->sandbox->captured, text);
    if (captured)
        return slice_to_string(slice_of(captured->credential), finding->credential, NAME_SIZE);
    LIST_EACH(link, &state->secrets) {
        const struct secret_record *record = &CONTAINER_OF(link, struct stored_secret, link)->record;
        if ((!record->owner[0] || strcmp(record->owner, finding->sandbox->record.owner) == 0) &&
            is_placeholder_of(finding->sandbox, record->name, text, finding))
            return true;
    }
    return false;
}

static void find_minted(const struct state *state, struct slice text, struct finding *finding)
{
    struct slice minted;
    if (finding->rank >= RANK_OF_MINTED || minted_find(text, &minted) == MINTED_NONE)
        return;
    struct finding found = { .rank = RANK_OF_MINTED, .sandbox = state_sandbox_by_code(state, minted) };
    if (found.sandbox && minted_equal(&found.sandbox->token, minted))
        found.kind = "token";
    else if (found.sandbox && find_placeholder(state, minted, &found))
        found.kind = "placeholder";
    if (found.kind)
        *finding = found;
}

static bool find_admin_token(struct call *call, struct slice text, struct finding *finding)
{
    static const char *const kinds[] = {
        [TOKEN_NAMED] = "admin_token",
        [TOKEN_LOGIN] = "console_login",
        [TOKEN_SESSION] = "console_session",
    };
    struct slice minted;
    if (finding->rank == RANK_TOP || minted_find(text, &minted) != MINTED_ADMIN_TOKEN)
        return true;
    const struct tokens *tokens = require_tokens(call);
    struct token *token = tokens ? tokens_find(tokens, call->control->store, minted) : NULL;
    if (token)
        *finding = (struct finding){ .kind = kinds[token->kind], .rank = RANK_TOP, .admin_token = token };
    return tokens != NULL;
}

/* False if what was found before ranks as high. */
static bool note_key(struct finding *finding, const struct stored_secret *secret, size_t len, bool is_current)
{
    size_t rank = secret->record.owner[0] ? len : RANK_TOP;
    if (rank <= finding->rank)
        return false;
    *finding = (struct finding){
        .kind = "key", .rank = rank, .secret = secret, .current = is_current ? secret : NULL
    };
    memcpy(finding->credential, secret->record.name, NAME_SIZE);
    return true;
}

static bool find_key(struct call *call, struct slice text, struct finding *finding)
{
    struct key_history key;
    if (finding->rank == RANK_TOP || text.len == 0)
        return true;
    if (!store_find_key(call->control->store, text, &key, &call->change.error)) {
        call->change.result = CHANGE_FAILED;
        return false;
    }
    const struct stored_secret *secret = state_secret(call->state, key.label.text);
    if (secret && note_key(finding, secret, text.len, secret->record.version == key.version))
        finding->key = key;
    return true;
}

/* Keys are found by masking them in a copy. Counts the bytes that were masked, and puts them back. */
static size_t unmask(struct buffer *copy, struct slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < copy->len; i++) {
        count += copy->data[i] != text.ptr[i];
        copy->data[i] = text.ptr[i];
    }
    return count;
}

static void find_captured(const struct state *state, struct buffer *copy, struct finding *finding)
{
    LIST_EACH(holder, &state->capturing) {
        struct sandbox *sandbox = CONTAINER_OF(holder, struct sandbox, capturing_link);
        LIST_EACH(link, &sandbox->captured) {
            const struct captured *captured = CONTAINER_OF(link, struct captured, link);
            if (finding->rank < RANK_TOP && captured->token &&
                secret_mask_in(captured->token, copy->data, copy->len)) {
                *finding = (struct finding){ .kind = "key", .rank = RANK_TOP, .sandbox = sandbox };
                memcpy(finding->credential, captured->credential, NAME_SIZE);
            }
        }
    }
}

/* Sourced, minted and captured keys leave no trace in the store's history, and are known only while they are
 * held. */
static void find_held(const struct state *state, struct slice text, struct buffer *copy,
                      struct finding *finding)
{
    LIST_EACH(link, &state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        if (finding->rank == RANK_TOP || !secret->fetcher.is_used || !secret_is_in(secret, copy))
            continue;
        size_t len = unmask(copy, text); /* 0 for a line of a private key */
        note_key(finding, secret, len > 0 ? len : text.len, true);
    }
    find_captured(state, copy, finding);
    LIST_EACH(each, &state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(each, struct stored_secret, link);
        LIST_EACH(link, &secret->retired) {
            const struct secret *key = CONTAINER_OF(link, struct retired_key, secret_link)->key;
            if (finding->rank < RANK_TOP && secret_mask_in(key, copy->data, copy->len) &&
                note_key(finding, secret, unmask(copy, text), false))
                finding->key.revoked = secret_is_revoked(secret);
        }
    }
}

static struct slice take_word(struct slice *rest)
{
    size_t len = 0;
    while (len < rest->len && !ascii_is_one_of(rest->ptr[len], " \t\r\n\"'`"))
        len++;
    struct slice word = slice_head(*rest, len);
    *rest = slice_from(*rest, len + 1);
    return word;
}

/* People paste whole lines, such as `Authorization: Bearer KEY` or `export NAME="KEY"`. */
static bool find(struct call *call, struct slice text, struct finding *finding)
{
    bool ok = find_key(call, material_trim(text), finding) &&
              find_key(call, slice_trim(slice_first_line(text)), finding);
    struct slice rest = text;
    for (int i = 0; ok && i < WORDS_MAX && rest.len > 0; i++) {
        struct slice word = take_word(&rest);
        ok = find_key(call, word, finding) &&
             find_key(call, slice_from(word, slice_find(word, SLICE("=")) + 1), finding);
    }
    /* A certificate is often renewed with the same private key, and then the old file gives the new one away.
     */
    if (finding->secret && material_shows_private_key(finding->secret->fetcher.material, text))
        finding->current = finding->secret;
    struct buffer copy = { .cap = SIZE_MAX, .sensitive = true };
    buffer_add(&copy, text);
    if (copy.len > 0)
        find_held(call->state, text, &copy, finding);
    buffer_free(&copy);
    find_minted(call->state, text, finding);
    return ok && find_admin_token(call, text, finding);
}

bool identify_in_memory(const struct state *state, struct slice text, struct leak *leak)
{
    struct finding finding = { 0 };
    struct buffer copy = { .sensitive = true };
    buffer_add(&copy, text);
    LIST_EACH(link, &state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        if (finding.rank < RANK_TOP && secret_mask_keys(secret, copy.data, copy.len))
            note_key(&finding, secret, unmask(&copy, text), true);
    }
    if (copy.len > 0)
        find_captured(state, &copy, &finding);
    buffer_free(&copy);
    find_minted(state, text, &finding);
    *leak = (struct leak){ .sandbox = finding.sandbox, .secret = finding.current };
    memcpy(leak->credential, finding.credential, NAME_SIZE);
    return finding.kind != NULL;
}

static bool revoke(struct call *call, const struct finding *finding)
{
    if (finding->admin_token)
        return change_token_revoke(call->control, &call->change, finding->admin_token);
    if (finding->sandbox && finding->credential[0])
        return change_sandbox_withdraw(call->control, &call->change, finding->sandbox, finding->credential);
    if (finding->sandbox)
        return change_sandbox_revoke(call->control, &call->change, finding->sandbox);
    return change_secret_revoke(call->control, &call->change,
                                (struct secret_id){ finding->credential, finding->current->record.owner });
}

static void output_finding(struct call *call, const struct finding *finding)
{
    const struct sandbox *sandbox = finding->sandbox;
    const char *state;
    if (sandbox)
        state = finding->credential[0] && sandbox_has_lost(call->state, sandbox, finding->credential)
                    ? "revoked"
                    : sandbox_state_name(call->state, sandbox, call->now);
    else
        state = finding->current       ? secret_state_name(call->state, finding->current, call->now)
                : finding->key.revoked ? "revoked"
                                       : "rotated";
    output(call, "credential", finding->credential[0] ? json_string(finding->credential) : json_null());
    if (!sandbox)
        output(call, "name", json_string(finding->credential));
    output(call, "owner", view_owner(sandbox ? sandbox->record.owner : finding->secret->record.owner));
    output(call, "sandbox", sandbox ? json_string(sandbox->record.name) : json_null());
    output(call, "state", json_string(state));
    output(call, "last_use",
           view_time(sandbox            ? sandbox->usage.last_use
                     : finding->current ? finding->current->last_use
                                        : finding->key.last_use));
}

static bool add_copy(void *copies, uint64_t sandbox_id, const char *label, uint64_t version)
{
    (void)sandbox_id;
    struct slice owner = slice_of(label), name = slice_next(&owner, '/');
    json_t *copy = json_pack("{so so so}", "credential", view_text(name), "owner",
                             owner.len > 0 ? view_text(owner) : json_null(), "version",
                             version > 0 ? json_integer((json_int_t)version) : json_null());
    return json_array_append_new(copies, copy) == 0;
}

/* How the log names a key. One that was never stored has no version. A failing store must not hide a
 * revocation. */
static void output_stored_as(struct call *call, const struct finding *finding)
{
    json_t *copies = json_array();
    struct error error;
    if (!finding->key.label.text[0]) {
        add_copy(copies, 0, finding->secret ? finding->secret->label.text : finding->credential, 0);
    } else if (!store_each_copy_of_key(call->control->store, &finding->key, add_copy, copies, &error)) {
        json_decref(copies);
        return;
    }
    output(call, "stored_as", copies);
}

static void output_admin_token(struct call *call, const struct token *token)
{
    output(call, "credential", json_null());
    output(call, "owner", json_null());
    output(call, "sandbox", json_null());
    output(call, "name", view_text(slice_of(token->record.name)));
    output(call, "state", json_string(token_state_name(token, call->now)));
    output(call, "last_use", view_time(token->record.last_use));
}

bool handle_identify(struct call *call)
{
    struct finding finding = { 0 };
    if (!find(call, input_bytes(call, "value"), &finding))
        return false;
    output(call, "kind", json_string(finding.kind ? finding.kind : "unknown"));
    if (!finding.kind)
        return true;
    /* A key that has been replaced is gone from keygate already, and its successor has not leaked. */
    bool revokes = json_is_true(json_object_get(call->input, "revoke")) &&
                   (finding.sandbox || finding.current || finding.admin_token);
    if (revokes && !revoke(call, &finding))
        return false;
    if (finding.admin_token)
        output_admin_token(call, finding.admin_token);
    else
        output_finding(call, &finding);
    if (strcmp(finding.kind, "key") == 0)
        output_stored_as(call, &finding);
    if (revokes && finding.current)
        output_recall(call, finding.current);
    output(call, "revoked", json_boolean(revokes));
    output_streams_cut(call);
    return true;
}
