#include "dataset/manifest/losses.h"

#include <string.h>

#include "base/cleanup.h"
#include "dataset/names.h"

enum { MOST_LOOKED_UP = 256 };

#define ABOUT_IMAGES "*@(image|img|file|path|photo|picture|frame|name|url)*"
#define ABOUT_SAMPLES "?(*[ _-])@(label|class|target|category|mask|id|index)?(s|es|[ _-]*)"

static bool is_named_as_image(const char *text) {
    return cell_has_image_extension(text, strlen(text));
}

static bool paths_have_extensions(const struct manifest_head *head) {
    return is_named_as_image(row_cell(&head->rows[head->first], head->path_column));
}

/* Whether a path follows `n_before` separators of a line within a cell. One that ends the cell does
 * not count if the cell is the row's own path. */
static bool has_path(const struct manifest_head *head, const char *line, size_t n_before,
                     bool in_path) {
    const char ends[] = {head->reader->separator, '\n', '\0'};
    for (; n_before > 0; n_before--) {
        line += strcspn(line, ends);
        if (*line++ != *ends)
            return false;
    }
    size_t length = strcspn(line, ends);
    if (in_path && !line[length])
        return false;
    cell_trim(&line, &length);
    AUTO_FREE char *path = format_text("%.*s", (int)length, line);
    /* A line of prose may end with the name of a file too. */
    if (is_named_as_image(path))
        return !strchr(path, ' ') || manifest_path_exists(head->paths, path);
    bool is_like_a_row = line[length] == *ends || !paths_have_extensions(head);
    return length > 0 && is_like_a_row && !strchr(path, ' ') &&
           manifest_path_exists(head->paths, path);
}

static bool swallows_samples(const struct manifest_head *head, const char *cell, size_t column) {
    size_t paths = head->path_column;
    const char *end = strchr(cell, '\n');
    if (end && column <= paths && has_path(head, cell, paths - column, false))
        return true;
    for (; end; end = strchr(end + 1, '\n'))
        if (has_path(head, end + 1, paths, column == paths))
            return true;
    return false;
}

bool manifest_check_quotes(const struct manifest_head *head, const struct row *row) {
    for (size_t column = 0; row->last_line > row->line && column < row->n_cells; column++)
        if (swallows_samples(head, row_cell(row, column), column))
            return fail_at(head->paths->scan, row->line,
                           "a quote opens here and closes on line %" PRIu64 ", which makes one "
                           "value of several samples; remove both or, if a quote is part of a "
                           "value, double it and put the value in quotes",
                           row->last_line);
    return true;
}

static bool has_word_above_numbers(const struct manifest_head *head, size_t column) {
    return row_reader_value(head->reader, manifest_heading(head, column)).kind == VALUE_NAME &&
           value_is_number(
               row_reader_value(head->reader, row_cell(&head->rows[head->first], column)));
}

static bool is_plainly_header(const struct manifest_head *head) {
    const char *heading = manifest_heading(head, head->path_column);
    if (!*heading || value_is_number(cell_value(heading, NOTATION_POINT)) ||
        json_object_object_get(head->paths->scan->options, "columns"))
        return true;
    for (size_t column = 0; column < head->header->n_cells; column++)
        if (has_word_above_numbers(head, column) ||
            (!strpbrk(manifest_heading(head, column), "0123456789") &&
             name_matches(manifest_heading(head, column), ABOUT_SAMPLES)))
            return true;
    return !strpbrk(heading, "0123456789") && name_matches(heading, ABOUT_IMAGES);
}

void manifest_notice_rows_above(const struct manifest_head *head) {
    struct scan *scan = head->paths->scan;
    for (size_t i = 0; i < head->first; i++) {
        const struct row *row = &head->rows[i];
        if (row == head->header && !is_plainly_header(head))
            scan_notice(scan,
                        "line %" PRIu64 ": took it for the header, since '%.200s' names no image; "
                        "if it is a sample, correct its path, or else call that column \"path\"",
                        row->line, row_cell(row, head->path_column));
        if (row != head->header && row->n_cells == head->rows[head->first].n_cells &&
            manifest_head_is_like_sample(head, i)) {
            scan_notice(scan,
                        "line %" PRIu64 ": took it for a title, since '%.200s' names no image; if "
                        "it is a sample, correct its path, or else remove it",
                        row->line, row_cell(row, head->path_column));
            return;
        }
    }
}

void odd_rows_see(struct odd_rows *odd, const struct manifest_head *head, const struct row *row) {
    const char *path = row_cell(row, head->path_column);
    if (odd->n_looked_up == MOST_LOOKED_UP || is_named_as_image(path) ||
        !paths_have_extensions(head))
        return;
    odd->n_looked_up++;
    if (!manifest_path_exists(head->paths, path))
        tally_add(&odd->found, "line %" PRIu64 ": '%.200s'", row->line, path);
}

void odd_rows_report(const struct odd_rows *odd, struct scan *scan) {
    if (odd->found.count)
        scan_notice(scan,
                    "%s names no image, but its row counts as a sample; correct it or, if it is a "
                    "total or a note, remove the line",
                    odd->found.first);
}
