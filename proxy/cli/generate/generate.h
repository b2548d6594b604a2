/* The reference and the shell completions, made from the program's own tables. Each goes to standard output.
 */
#pragma once

/* What `keygate generate KIND` can print. */
struct generated_kind {
    const char *name;
    void (*print)(void);
};

/* Ends with a zeroed one. */
extern const struct generated_kind generated_kinds[];

/* keygate(1). */
void generate_man(void);
/* keygate.ini(5). */
void generate_policy_man(void);

/* Completion for bash. */
void generate_bash(void);
/* Completion for zsh. */
void generate_zsh(void);

/* docs/commands.md. */
void generate_commands_page(void);
/* docs/policy.md. */
void generate_policy_page(void);
/* docs/presets.md. */
void generate_presets_page(void);
/* docs/refusals.md. */
void generate_refusals_page(void);
