/* The manual page and the shell completions, made from the commands' tables. Each goes to standard output. */
#pragma once

void generate_man(void);
void generate_bash(void);
void generate_zsh(void);
