/* What a manifest's first rows tell: its separator, its header and where its samples begin. */
#pragma once

#include "dataset/manifest/paths.h"
#include "dataset/manifest/rows.h"

enum { HEAD_ROWS = 32 };

struct manifest_head {
    struct row_reader *reader;
    struct manifest_paths *paths;
    struct row rows[HEAD_ROWS];
    size_t n_rows;
    size_t first;             /* the row of the first sample */
    const struct row *header; /* NULL if there is none */
    size_t n_columns;
    size_t path_column; /* the likeliest one */
};

/* `reader` and `paths` are set, and the rest is zero. Leaves the reader with the right separator.
 */
bool manifest_head_read(struct manifest_head *head);
void manifest_head_free(struct manifest_head *head);

/* False for a title and for the header, which comes again where files were joined. */
bool manifest_head_is_sample(const struct manifest_head *head, const struct row *row);

/* For a row above the first sample. */
bool manifest_head_is_like_sample(const struct manifest_head *head, size_t row);

/* "" if there is none. */
const char *manifest_heading(const struct manifest_head *head, size_t column);

/* Whether it is one of the usual names for a column of paths. */
bool heading_means_paths(const char *heading);

struct column_tally {
    size_t paths, numbers, names;
    size_t near_numbers; /* those of the names that are such as 1,200 or $5 */
    bool counts_rows;    /* one by one, from 0 or from 1 */
};

struct column_tally manifest_head_tally(const struct manifest_head *head, size_t column);

/* Fails if none of the first files in a column exists. */
bool manifest_head_check_files(const struct manifest_head *head, size_t column);
