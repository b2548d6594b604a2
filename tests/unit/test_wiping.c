/* What is left of a key in memory that is given back. The linker sends free() through here. */
#include "support.h"

#include "keygate/base/locked.h"
#include "keygate/base/wipe.h"
#include "keygate/scrub/needles.h"

#include <malloc.h>

#define KEY "sk-made-up-0123456789abcdef"

static size_t freed, freed_with_key;

void real_free(void *memory) __asm__("__real_free");
void watching_free(void *memory) __asm__("__wrap_free");

void watching_free(void *memory)
{
    freed += memory != NULL;
    freed_with_key += memory && memmem(memory, malloc_usable_size(memory), KEY, strlen(KEY));
    real_free(memory);
}

static size_t copies_left_behind(void)
{
    size_t copies = freed_with_key;
    assert_true(freed > 0);
    freed = freed_with_key = 0;
    return copies;
}

TEST(an_ordinary_buffer_is_not_wiped_and_that_is_seen)
{
    struct buffer buffer = { 0 };
    buffer_add(&buffer, SLICE(KEY));
    buffer_free(&buffer);
    assert_int_equal(copies_left_behind(), 1);
}

TEST(a_key_is_wiped_and_so_is_whatever_it_was_copied_to)
{
    struct secret *key = secret_new(SLICE(KEY));
    struct buffer head = { 0 };
    secret_append_to(key, &head);
    add_repeated(&head, "so that it moves", 1000);
    buffer_free(&head);
    assert_int_equal(copies_left_behind(), 0);

    struct needles *needles = needles_new();
    needles_add(needles, "api", key);
    assert_true(needles_seal(needles));
    needles_release(needles);
    assert_int_equal(copies_left_behind(), 0);

    secret_free(key);
    assert_int_equal(copies_left_behind(), 0);
}

/* Such a block never reaches free(). Its first bytes are a link to the next. */
__attribute__((no_sanitize("address"))) static bool is_wiped(const volatile char *block, size_t size)
{
    bool is_left = false;
    for (size_t i = sizeof(void *); i < size; i++)
        is_left |= block[i] != 0;
    return !is_left;
}

TEST(locked_blocks_of_every_size_are_apart_and_are_wiped)
{
    enum { BLOCKS = 200, STEP = LOCKED_BLOCK_MAX / BLOCKS };
    char *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        CHECK((blocks[i] = locked_alloc(1 + i * STEP)), "a block");
        memset(blocks[i], (int)i + 1, 1 + i * STEP);
    }
    for (size_t i = 0; i < BLOCKS; i++) {
        assert_true(blocks[i][0] == (char)(i + 1) && memcmp(blocks[i], blocks[i] + 1, i * STEP) == 0);
        locked_free(blocks[i], 1 + i * STEP);
        assert_true(is_wiped(blocks[i], 1 + i * STEP));
    }
    assert_null(locked_alloc(LOCKED_BLOCK_MAX + 1));
}

TEST(a_librarys_memory_is_wiped_when_it_moves_or_goes)
{
    wiping_free(wiping_realloc(strdup(KEY), 4096));
    assert_int_equal(copies_left_behind(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ordinary_buffer_is_not_wiped_and_that_is_seen),
        cmocka_unit_test(a_key_is_wiped_and_so_is_whatever_it_was_copied_to),
        cmocka_unit_test(locked_blocks_of_every_size_are_apart_and_are_wiped),
        cmocka_unit_test(a_librarys_memory_is_wiped_when_it_moves_or_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
