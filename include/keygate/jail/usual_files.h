/* What files are for, going by their names. */
#pragma once

#include "keygate/base/slice.h"

enum key_file {
    KEY_FILE_NO,
    KEY_FILE_EXAMPLE,  /* its keys are made up, unless keygate stores them */
    KEY_FILE_SETTINGS, /* it may have keys among other things */
    KEY_FILE_GIT,      /* settings in git's format */
    KEY_FILE_LOGIN,    /* it is a secret as a whole */
};

/*
 * What kind of file of keys this is, by its name. `*by_folder` says whether the folder's name had a part in
 * the answer.
 */
enum key_file usual_key_file(const char *folder, const char *name, bool *by_folder);

enum folder_use { FOLDER_PLAIN, FOLDER_OF_PACKAGES, FOLDER_RUNS_LATER };

/* What a folder is used for, going by any segment of its relative path. */
enum folder_use usual_folder_use(const char *path);
/* Whether a build tool, an editor, a shell or an agent acts on it. */
bool usual_file_runs_later(const char *name);
