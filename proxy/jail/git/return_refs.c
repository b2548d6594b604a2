/* Branches, tags and stashes. No commit that the user's refs led to is left without one. */
#include "return.h"

#include "keygate/base/view.h"

struct ref_plan {
    const struct git_return *back;
    json_t *start, *jail, *user; /* from each ref's name to its id */
    struct buffer removals,
        updates; /* for `git update-ref --stdin`; apart, since a/b may take the place of a */
    struct buffer commits, notes;
    bool may_remove;
};

/* Not refs/replace, for one, which changes what git shows of other commits. */
static json_t *list_refs(const struct git *git)
{
    struct buffer text = { 0 };
    json_t *refs = GIT(git, SLICE(""), &text, "for-each-ref", "--format=%(objectname) %(refname) %(symref)",
                       "refs/heads", "refs/tags", "refs/remotes", "refs/notes")
                       ? json_object()
                       : NULL;
    for (struct slice rest = buffer_slice(&text); refs && rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n'), id = slice_next(&line, ' '),
                     name = slice_next(&line, ' ');
        if (line.len == 0 && git_is_id(id))
            view_set_raw(refs, name, json_stringn(id.ptr, id.len));
    }
    buffer_free(&text);
    return refs;
}

static bool is_ancestor(const struct git_return *back, const char *old, const char *new)
{
    return new[0] && GIT(&back->user, SLICE(""), NULL, "merge-base", "--is-ancestor", old, new);
}

static void plan_ref(struct ref_plan *plan, const char *name)
{
    const char *start = text_at(plan->start, name), *jail = text_at(plan->jail, name),
               *user = text_at(plan->user, name);
    const char *run = path_name(plan->back->run->path.text), *rest = name + strlen("refs/");
    bool is_remote = slice_starts_with(slice_of(rest), SLICE("remotes/"));
    if (strcmp(jail, start) == 0 || strcmp(jail, user) == 0 || (!jail[0] && !plan->may_remove))
        return;
    buffer_printf(&plan->commits, "%s%s", jail, jail[0] ? "\n" : "");
    if (strcmp(user, start) != 0) {
        bool is_branch = slice_starts_with(slice_of(rest), SLICE("heads/"));
        const char *kind = is_branch ? "heads/" : "", *tail = rest + strlen(kind);
        if (!jail[0] || is_remote)
            return;
        buffer_printf(&plan->updates, "update refs/%skeygate/%s/%s %s\n", kind, run, tail, jail);
        buffer_printf(&plan->notes,
                      "%s was also moved outside the jail, so the command's version is keygate/%s/%s.\n",
                      tail, run, tail);
        return;
    }
    if (start[0] && !is_ancestor(plan->back, start, jail)) {
        buffer_printf(&plan->removals, "update refs/keygate/before-%s/%s %s\n", run, rest, start);
        if (!is_remote)
            buffer_printf(&plan->notes, "%s was %s. What it held is keygate/before-%s/%s.\n", rest,
                          jail[0] ? "rewritten" : "deleted", run, rest);
    }
    if (!jail[0])
        buffer_printf(&plan->removals, "delete %s %s\n", name, start);
    else
        buffer_printf(&plan->updates, "%s %s %s%s%s\n", start[0] ? "update" : "create", name, jail,
                      start[0] ? " " : "", start);
}

/* A copy whose checked-out branch has gone was wrecked, and not tidied. */
static bool has_its_branch(const struct ref_plan *plan)
{
    struct buffer head = { 0 };
    bool is_on_branch = GIT(&plan->back->jail, SLICE(""), &head, "symbolic-ref", "--quiet", "HEAD");
    struct slice name = slice_first_line(buffer_slice(&head));
    bool has = is_on_branch ? view_get(plan->jail, name) != NULL : json_object_size(plan->jail) > 0;
    buffer_free(&head);
    return has;
}

static bool apply(const struct git_return *back, const struct buffer *commands)
{
    return commands->len == 0 || GIT(&back->user, buffer_slice(commands), NULL, "update-ref", "-m",
                                     "keygate run", "--no-deref", "--stdin");
}

static bool list_stashes(const struct git *git, struct buffer *out)
{
    return GIT(git, SLICE(""), out, "log", "--walk-reflogs", "--ignore-missing", "--format=%H %gs",
               "refs/stash", "--");
}

bool git_add_stash(const struct git_return *back, const char *id, const char *message)
{
    return git_check_whole(back, slice_of(id)) && GIT(&back->user, SLICE(""), NULL, "update-ref",
                                                      "--create-reflog", "-m", message, "refs/stash", id);
}

/* One that the jail dropped stays. */
static bool return_stashes(const struct git_return *back)
{
    struct buffer jails = { 0 }, old = { 0 }, users = { 0 };
    struct arena arena = { 0 };
    struct strings added = { 0 };
    bool ok = list_stashes(&back->jail, &jails) &&
              (jails.len == 0 || (list_stashes(&back->start, &old) && list_stashes(&back->user, &users)));
    for (struct slice rest = buffer_slice(&jails); ok && rest.len > 0;) {
        struct slice message = slice_next(&rest, '\n'), id = slice_next(&message, ' ');
        if (!git_is_id(id) || slice_find(buffer_slice(&old), id) < old.len ||
            slice_find(buffer_slice(&users), id) < users.len)
            continue;
        ARENA_PUSH(&arena, &added, arena_string(&arena, id));
        ARENA_PUSH(&arena, &added, arena_string(&arena, message.len > 0 ? message : SLICE("keygate run")));
    }
    for (size_t i = added.count; ok && i >= 2; i -= 2)
        ok = git_add_stash(back, added.items[i - 2], added.items[i - 1]);
    arena_free(&arena);
    buffer_free(&jails);
    buffer_free(&old);
    buffer_free(&users);
    return ok;
}

bool git_return_refs(const struct git_return *back)
{
    struct buffer empty = { .cap = SIZE_MAX };
    struct ref_plan plan = { back,
                             list_refs(&back->start),
                             list_refs(&back->jail),
                             list_refs(&back->user),
                             empty,
                             empty,
                             empty,
                             empty,
                             false };
    bool ok = plan.start && plan.jail && plan.user;
    json_t *all = ok ? json_copy(plan.start) : NULL, *unused;
    const char *name;
    plan.may_remove = ok && has_its_branch(&plan);
    json_object_update(all, plan.jail);
    json_object_foreach(all, name, unused)
        plan_ref(&plan, name);
    ok = ok && git_check_whole(back, buffer_slice(&plan.commits)) && apply(back, &plan.removals) &&
         apply(back, &plan.updates);
    if (ok)
        buffer_add(&back->report->notes, buffer_slice(&plan.notes));
    json_decref(all);
    json_decref(plan.start);
    json_decref(plan.jail);
    json_decref(plan.user);
    buffer_free(&plan.removals);
    buffer_free(&plan.updates);
    buffer_free(&plan.commits);
    buffer_free(&plan.notes);
    return ok && return_stashes(back);
}
