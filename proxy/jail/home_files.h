/*
 * Setting up an agent's files in the jail's home. An earlier run may have left anything there, links
 * included, so this is done from inside the jail, where nothing else is in reach. The order is a JSON object:
 *
 *   home          the home folder, which all the paths start from
 *   copies        { PATH: { content in base64, executable } }: the user's files, without their keys
 *   logins        [ PATH ]: files to remove if they hold a placeholder that is not among `placeholders`
 *   placeholders  [ TEXT ]
 *   edits         [ { path, text } or { path, defaults } or { path, taken } ]: see struct agent_file
 */
#pragma once

/* Reads the order, which may be empty, from the descriptor. What fails gets a warning, and the rest is still
 * done. */
void home_files_write(int order_fd);
