#include "support.h"

#include "keygate/base/recycle.h"

#include <malloc.h>

static struct recycler recycler;

TEST(a_block_has_the_room_that_was_asked_for_whatever_was_freed_before)
{
    recycle_into(&recycler);
    for (size_t size = 1; size < 300000; size += 1 + size / 50) {
        recycle_free_any(malloc(size));
        void *block = recycle_malloc(size);
        assert_true(malloc_usable_size(block) >= size);
        recycle_free(block, size);
    }
    recycle_into(NULL);
}

TEST(little_is_kept_and_all_of_it_is_given_back)
{
    static const size_t sizes[] = { 40, 65536 };
    void *blocks[2 * RECYCLED_EACH_SIZE];
    recycle_into(&recycler);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t j = 0; j < COUNT_OF(blocks); j++)
            blocks[j] = recycle_malloc(sizes[i]);
        for (size_t j = 0; j < COUNT_OF(blocks); j++)
            recycle_free(blocks[j], sizes[i]);
        assert_true(recycler.bytes <= RECYCLED_BYTES);
    }
    recycle_into(NULL);
    assert_int_equal(recycler.bytes, 0);
    for (size_t i = 0; i < RECYCLED_SIZES; i++)
        assert_int_equal(recycler.counts[i], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_has_the_room_that_was_asked_for_whatever_was_freed_before),
        cmocka_unit_test(little_is_kept_and_all_of_it_is_given_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
