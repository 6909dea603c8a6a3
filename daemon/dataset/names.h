/* What the name of a file, or of a member of an archive, says about it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum name_kind {
    NAME_OTHER,
    NAME_ASIDE,         /* hidden, or of a kind that is often kept beside images */
    NAME_MISNAMED,      /* probably an image, such as "0017" or "cat.jpg?w=640" */
    NAME_UNFINISHED,    /* what a download is called until it is done */
    NAME_IMAGE,         /* one that ImageFolder lists */
    NAME_RARE_IMAGE,    /* one that stoker reads and ImageFolder does not list */
    NAME_FOREIGN_IMAGE, /* one that neither reads */
    NAME_SHARD,
    NAME_DATASET,   /* a manifest or an array */
    NAME_TWIN,      /* "._cat.jpg", where macOS keeps the attributes of an image */
    NAME_FOLDER,    /* which only a listing can tell */
    NAME_DEAD_LINK, /* likewise; one that is named as an image or a shard counts as that */
    N_NAME_KINDS
};

/* Those of NAME_UNFINISHED. It ends with NULL. */
extern const char *const unfinished_extensions[];

/* By what follows the last dot, or by all of it if it has none. */
enum name_kind kind_of_extension(const char *extension);
enum name_kind kind_of_file(const char *name);

/* `pattern` is fnmatch's, with ksh's extensions. Letter case does not count. */
bool name_matches(const char *name, const char *pattern);

/* Whether it is a name under which some system or tool keeps its own things among the user's. */
bool name_is_clutter(const char *name, size_t length);
