/* The file is one line: the boot's name, the record's numbers, and each `until` that is final. */
#include "final_expiry.h"

#include "keygate/control/alarms.h"
#include "keygate/os/notice.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* A smaller step of the clock is an ordinary correction, and no jump. */
#define JUMP_MIN (10 * SECOND)
/*
 * How long a jump forward must last before expiries are final. With the ticks' delays, it is under a minute.
 */
#define FINAL_AFTER (56 * SECOND)
#define SAVED_EVERY (15 * SECOND)

enum { RECORD_NUMBERS = sizeof(struct clock_record) / sizeof(millis) };

static millis lowest_in(const struct offset_window *window)
{
    millis lowest = NEVER;
    for (size_t i = 0; i < OFFSET_SLOTS; i++)
        lowest = millis_min(lowest, window->lowest[i]);
    return lowest;
}

/* Between two looks at the clock, the lower of their offsets is taken to have held. */
static void slide(struct offset_window *window, millis period, const struct clock_record *before,
                  millis running, millis offset)
{
    millis slot = running / (period / OFFSET_SLOTS), last_slot = before->running / (period / OFFSET_SLOTS);
    millis *last = &window->lowest[last_slot % OFFSET_SLOTS];
    *last = millis_min(*last, offset);
    for (millis i = 0; i < millis_min(slot - last_slot, OFFSET_SLOTS); i++)
        window->lowest[(slot - i) % OFFSET_SLOTS] = millis_min(before->offset, offset);
}

static void save(struct control *control)
{
    struct timekeeping *keeping = &control->timekeeping;
    struct buffer line = { 0 };
    millis numbers[RECORD_NUMBERS];
    memcpy(numbers, &keeping->record, sizeof numbers);
    buffer_add_text(&line, keeping->boot);
    for (size_t i = 0; i < RECORD_NUMBERS; i++)
        buffer_printf(&line, " %" PRId64, numbers[i]);
    for (size_t i = 0; i < control->state.final_untils.count; i++)
        buffer_printf(&line, " %" PRId64, control->state.final_untils.items[i]);
    buffer_add_byte(&line, '\n');
    /* It is overwritten in place, so that a full disk does not stop it. */
    if (!line.failed && pwrite(keeping->fd, line.data, line.len, 0) == (ssize_t)line.len)
        keeping->saved = keeping->record.running;
    buffer_free(&line);
}

/* The number is limited, so that a sum of a few cannot overflow. */
static bool take_number(struct slice *line, millis *number)
{
    struct slice word = slice_next(line, ' ');
    bool is_negative = slice_skip(&word, SLICE("-"));
    uint64_t size;
    if (!slice_to_number(word, INT64_MAX / 16, &size))
        return false;
    *number = is_negative ? -(millis)size : (millis)size;
    return true;
}

/* How long the machine was off is unknown, so that time counts as a jump forward, but raises no alarm. */
static void carry_over_boot(struct clock_record *record)
{
    millis offset = clock_system() - record->running;
    record->since_boot = clock_since_boot();
    if (offset > record->announced_offset)
        record->announced_offset = offset;
}

/* A damaged line leaves the record empty, as if there were no file. */
static void parse(struct control *control, struct slice text)
{
    struct timekeeping *keeping = &control->timekeeping;
    struct slice line = slice_first_line(text), boot = slice_next(&line, ' ');
    struct clock_record record;
    millis numbers[RECORD_NUMBERS];
    for (size_t i = 0; i < RECORD_NUMBERS; i++) {
        if (!take_number(&line, &numbers[i]))
            return;
    }
    memcpy(&record, numbers, sizeof numbers);
    if (record.running <= 0)
        return;
    for (millis until; take_number(&line, &until);)
        ARENA_PUSH(&control->arena, &control->state.final_untils, until);
    if (!slice_equal(boot, slice_of(keeping->boot)) || slice_equal(boot, SLICE("-")) ||
        clock_since_boot() < record.since_boot)
        carry_over_boot(&record);
    keeping->record = record;
}

static void read_boot_name(struct timekeeping *keeping)
{
    struct buffer text = { 0 };
    struct error ignored;
    if (!file_read("/proc/sys/kernel/random/boot_id", &text, &ignored) ||
        !slice_to_string(slice_first_line(buffer_slice(&text)), keeping->boot, sizeof keeping->boot))
        memcpy(keeping->boot, "-", sizeof "-");
    buffer_free(&text);
}

/* Until a step back has been dealt with, this keeps every thread from seeing the earlier time. */
static void set_floor(const struct clock_record *record)
{
    millis running = record->running + clock_since_boot() - record->since_boot;
    clock_set_floor(running + record->final_offset - JUMP_MIN);
}

bool timekeeping_open(struct control *control, struct error *error)
{
    struct timekeeping *keeping = &control->timekeeping;
    struct file_path path = home_file(&control->home, HOME_CLOCK);
    struct buffer text = { 0 };
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool ok = (fd >= 0 || FAIL_ERRNO(error, "cannot open %s", path.text)) &&
              file_read_from(fd, path.text, &text, error);
    read_boot_name(keeping);
    parse(control, buffer_slice(&text));
    buffer_free(&text);
    ok = ok && (!control->arena.failed || FAIL(error, "out of memory"));
    if (ok)
        keeping->fd = fd;
    else if (fd >= 0)
        close(fd);
    if (keeping->record.running > 0)
        set_floor(&keeping->record);
    return ok;
}

/* The latest time at which the store shows a sandbox in use. With none, nothing could be lost. */
static millis last_activity(const struct state *state, millis now)
{
    millis latest = state->sandboxes.count > 0 ? 0 : now;
    LIST_EACH(link, &state->sandboxes) {
        const struct sandbox_record *record = &CONTAINER_OF(link, struct sandbox, link)->record;
        latest = millis_max(latest, millis_max(record->created, record->usage.last_use));
    }
    return millis_min(latest, now);
}

/* A node that is new to a fleet makes nothing final until the others have agreed with its clock. */
static void begin_record(struct control *control)
{
    struct clock_record *record = &control->timekeeping.record;
    millis now = clock_system(), since_boot = clock_since_boot();
    millis known = last_activity(&control->state, now) - since_boot;
    *record = (struct clock_record){ .since_boot = since_boot,
                                     .running = since_boot,
                                     .offset = now - since_boot,
                                     .announced_offset = now - since_boot,
                                     .final_offset = control->fleet.is_shared ? -since_boot : known };
    for (size_t i = 0; i < OFFSET_SLOTS; i++) {
        record->minute.lowest[i] = record->final_offset;
        record->day.lowest[i] = known;
    }
}

void timekeeping_start(struct control *control)
{
    if (control->timekeeping.record.running == 0)
        begin_record(control);
    fleet_try_lock(control);
    timekeeping_check(control);
    fleet_unlock(control);
}

void timekeeping_close(struct control *control)
{
    struct timekeeping *keeping = &control->timekeeping;
    if (keeping->fd > 0 && keeping->record.running > 0)
        save(control);
    if (keeping->fd > 0)
        close(keeping->fd);
    clock_set_floor(0);
}

/* One node's wrong clock must not end what a whole fleet shares, so the slowest clock counts. A
 * process that cannot ask the others believes no more than was agreed before. */
static millis agreed_offset(const struct control *control, const struct offset_window *window, millis running,
                            millis offset)
{
    millis slowest;
    if (!fleet_slowest_clock(control, &slowest))
        return millis_min(offset, millis_max(lowest_in(window), control->timekeeping.record.final_offset));
    return millis_min(running + offset, slowest) - running;
}

static void observe(struct control *control)
{
    struct clock_record *record = &control->timekeeping.record;
    millis now = clock_system(), since_boot = clock_since_boot();
    millis running = record->running + millis_max(since_boot - record->since_boot, 0), offset = now - running;
    slide(&record->minute, FINAL_AFTER, record, running,
          agreed_offset(control, &record->minute, running, offset));
    slide(&record->day, DAY, record, running, agreed_offset(control, &record->day, running, offset));
    record->final_offset = millis_max(record->final_offset, lowest_in(&record->minute));
    record->since_boot = since_boot;
    record->running = running;
    record->offset = offset;
}

static void announce_jump(struct control *control)
{
    struct clock_record *record = &control->timekeeping.record;
    millis jump = record->offset - record->announced_offset;
    record->announced_offset = record->offset;
    if (llabs(jump) < JUMP_MIN)
        return;
    struct error detail;
    control->timekeeping.last_jump = jump;
    error_format(&detail, "the clock jumped %s by %s, to %s", jump > 0 ? "forward" : "back",
                 duration_format(llabs(jump)).text, time_format(record->running + record->offset).text);
    alarm_raise(control, ALARM_CLOCK_JUMPED, detail.text);
}

/* Says whether the record has changed in a way that must outlast a power cut. */
static bool follow_step_back(struct control *control)
{
    struct clock_record *record = &control->timekeeping.record;
    millis now = record->running + record->offset, through = record->running + record->final_offset;
    bool has_changed = through - now >= JUMP_MIN && expiries_make_final(control, now, through);
    if (has_changed) {
        record->final_offset = record->offset;
        record->rules_final_through = millis_max(record->rules_final_through, through);
    }
    if (record->rules_final_through && untils_make_final(control, now, record->rules_final_through)) {
        record->rules_final_through = 0;
        has_changed = true;
    }
    return has_changed;
}

void timekeeping_check(struct control *control)
{
    struct timekeeping *keeping = &control->timekeeping;
    millis final_before = keeping->record.final_offset;
    observe(control);
    bool is_urgent = follow_step_back(control) || keeping->record.final_offset - final_before >= JUMP_MIN;
    if (is_urgent || keeping->record.running - keeping->saved >= SAVED_EVERY)
        save(control);
    if (is_urgent)
        fdatasync(keeping->fd);
    set_floor(&keeping->record);
    if (control->workers)
        announce_jump(control);
}

millis timekeeping_certain(const struct control *control)
{
    const struct clock_record *record = &control->timekeeping.record;
    return millis_min(clock_system(), record->running + lowest_in(&record->day));
}
