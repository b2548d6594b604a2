/* Keeping keys out of the system's swap space. */
#pragma once

/* Has the kernel lock the pages of base/locked.h, and warns once if it will not. Call before any thread. */
void lock_keys_in_memory(void);
