#include "dataset/manifest/head.h"

#include <errno.h>
#include <string.h>

#include "dataset/names.h"
#include "dataset/spelling.h"

/* Looking for files is slow, so further columns are known by their extensions alone. */
enum { COLUMNS_LOOKED_UP = 16 };

/* How sure it is that a cell is a path. Each outweighs a row's having several cells. */
enum evidence { NO_PATH = 0, NAMED_AS_IMAGE = 2, FILE_EXISTS = 4 };

/* Of two that fit equally, the earlier is less likely to be part of a value. */
static const char separators[] = {'\t', ';', ',', '|', SEPARATOR_LIST};

bool heading_means_paths(const char *heading) {
    return name_matches(heading,
                        "@(image|img|file|path|fname|?(@(image|img|file)?([ ._-]))"
                        "@(path|file|filename|filepath)|@(image|img|file)?([ ._-])name)?(s)");
}

const char *manifest_heading(const struct manifest_head *head, size_t column) {
    const char *heading = head->header ? row_cell(head->header, column) : "";
    return column == 0 ? heading + strspn(heading, "# ") : heading; /* as numpy.savetxt starts it */
}

static enum evidence weigh_cell(const struct manifest_head *head, const struct row *row,
                                size_t column) {
    const char *cell = row_cell(row, column);
    if (column < COLUMNS_LOOKED_UP && row_reader_value(head->reader, cell).kind == VALUE_NAME &&
        manifest_path_exists(head->paths, cell))
        return FILE_EXISTS;
    return cell_has_image_extension(cell, strlen(cell)) || cell_is_url(cell) ? NAMED_AS_IMAGE
                                                                             : NO_PATH;
}

/* Sets `column` to the likeliest path, if there is one. */
static enum evidence weigh_row(const struct manifest_head *head, const struct row *row,
                               size_t *column) {
    enum evidence best = NO_PATH;
    for (size_t i = 0; i < row->n_cells && best < FILE_EXISTS; i++) {
        enum evidence evidence = weigh_cell(head, row, i);
        if (evidence > best) {
            best = evidence;
            *column = i;
        }
    }
    return best;
}

static bool read_rows(struct manifest_head *head, char separator) {
    row_reader_start(head->reader, separator);
    for (head->n_rows = 0; head->n_rows < HEAD_ROWS; head->n_rows++) {
        enum reading reading = row_reader_next(head->reader, &head->rows[head->n_rows]);
        if (reading != READ_ONE)
            return reading == READ_END;
    }
    return true;
}

/* Paths and names may hold any of the separators, so the right one is that which sets paths free.
 */
static char choose_separator(struct manifest_head *head) {
    char best = separators[0];
    size_t best_score = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(separators); i++) {
        size_t score = 0, column;
        struct error *error = head->paths->scan->error, before = *error;
        if (!read_rows(head, separators[i])) {
            *error = before;
            score++; /* it will fail again if it is chosen, which says more than finding no path */
        }
        for (const struct row *row = head->rows; row < head->rows + head->n_rows; row++) {
            enum evidence evidence = weigh_row(head, row, &column);
            score += evidence + (row->n_cells > 1 && (evidence || separators[i] != SEPARATOR_LIST));
        }
        if (score > best_score) {
            best_score = score;
            best = separators[i];
        }
    }
    return best;
}

static bool is_number(const struct manifest_head *head, const char *cell) {
    return value_is_number(row_reader_value(head->reader, cell));
}

static bool is_like_values_below(const struct manifest_head *head, size_t row, size_t column) {
    const char *cell = row_cell(&head->rows[row], column);
    for (size_t below = row + 1; *cell && below < head->n_rows; below++) {
        const char *value = row_cell(&head->rows[below], column);
        if (strcmp(cell, value) == 0 || (is_number(head, cell) && is_number(head, value)))
            return true;
    }
    return false;
}

static bool has_path_heading(const struct row *row, size_t column) {
    const char *cell = row_cell(row, column);
    return heading_means_paths(cell + strspn(cell, "# "));
}

bool manifest_head_is_like_sample(const struct manifest_head *head, size_t row) {
    const char *path = row_cell(&head->rows[row], head->path_column);
    if (has_path_heading(&head->rows[row], head->path_column) ||
        is_number(head, path)) /* pandas heads unnamed columns with their numbers */
        return false;
    if (strpbrk(path, "./\\") && !strchr(path, ' '))
        return true;
    if (head->rows[row].n_cells != head->rows[row + 1].n_cells)
        return false;
    for (size_t column = 0; column < head->rows[row].n_cells; column++)
        if (is_like_values_below(head, row, column))
            return true;
    return false;
}

/* A sample whose path is missing or misspelt must not pass for a header, and vanish. */
static bool check_row_above(const struct manifest_head *head) {
    if (head->first == 0 || !manifest_head_is_like_sample(head, head->first - 1))
        return true;
    const struct row *above = &head->rows[head->first - 1];
    return fail_at(head->paths->scan, above->line,
                   "it looks like a sample, but '%.200s' is no image's path; correct it or, if the "
                   "line is a header, call that column \"path\"",
                   row_cell(above, head->path_column));
}

/* R's write.table has a heading for every column but the first, which holds the rows' names. */
static bool check_header(const struct manifest_head *head) {
    if (!head->header || head->path_column == 0 ||
        head->header->n_cells + 1 != head->rows[head->first].n_cells ||
        !has_path_heading(head->header, head->path_column - 1) ||
        has_path_heading(head->header, head->path_column))
        return true;
    return fail_at(head->paths->scan, head->header->line,
                   "the header lacks a heading for the first column; add one, or save the table "
                   "without its row names");
}

/* All rows below a plain header are samples, even if the first of them have no proper paths. */
static void rise_to_header(struct manifest_head *head) {
    for (size_t row = head->first; row-- > 0;)
        if (head->rows[row].n_cells >= head->rows[head->first].n_cells &&
            has_path_heading(&head->rows[row], head->path_column)) {
            head->first = row + 1;
            return;
        }
}

static bool find_first_path(struct manifest_head *head) {
    for (head->first = 0; head->first < head->n_rows; head->first++)
        if (weigh_row(head, &head->rows[head->first], &head->path_column)) {
            rise_to_header(head);
            return true;
        }
    return false;
}

/* For when no value looks like a path. */
static bool find_path_heading(struct manifest_head *head) {
    for (head->first = 1; head->first <= head->n_rows; head->first++) {
        const struct row *row = &head->rows[head->first - 1];
        for (head->path_column = 0; head->path_column < row->n_cells; head->path_column++)
            if (heading_means_paths(row_cell(row, head->path_column)))
                return true;
    }
    return false;
}

/* The row above the samples is their header, unless it is a title. */
static const struct row *find_header(const struct manifest_head *head) {
    if (head->first == 0)
        return NULL;
    const struct row *first = &head->rows[head->first], *above = first - 1;
    if (*row_cell(above, 0) != '#' && above->n_cells > 1 &&
        has_path_heading(above, head->path_column))
        return above;
    if (head->reader->separator == SEPARATOR_LIST)
        return above->n_cells == first->n_cells && *row_cell(above, 0) != '#' ? above : NULL;
    return above->n_cells > 1 || first->n_cells == 1 ? above : NULL;
}

/* A spreadsheet that expects another separator puts each line in one cell, and saves it so. */
static bool check_not_in_one_cell(const struct manifest_head *head) {
    const char *cell = row_cell(&head->rows[head->n_rows - 1], 0);
    size_t length = strcspn(cell, ",;\t");
    return !cell[length] || !cell_has_image_extension(cell, length) ||
           fail_at(head->paths->scan, head->rows[head->n_rows - 1].line,
                   "'%.200s' is one value, as the whole line is in quotes; remove them, or split "
                   "the text into columns in the spreadsheet",
                   cell);
}

bool manifest_head_read(struct manifest_head *head) {
    struct scan *scan = head->paths->scan;
    if (!read_rows(head, choose_separator(head)))
        return false;
    if (head->n_rows > 0 && !find_first_path(head) && !find_path_heading(head))
        return check_not_in_one_cell(head) &&
               fail_at(scan, head->rows[0].line,
                       "no column from here on holds the paths of images (it begins '%.80s'); list "
                       "each path with its extension, from the manifest's folder or from "
                       "root=; " SOURCES_READ,
                       row_cell(&head->rows[0], 0));
    if (head->first >= head->n_rows)
        return fail(scan->error, STOKER_ERROR_SOURCE,
                    "it lists no samples; a manifest has a path and a label on each line");
    head->header = find_header(head);
    head->n_columns = (head->header ? head->header : &head->rows[head->first])->n_cells;
    head->n_columns = max_u64(head->n_columns, head->path_column + 1);
    return check_row_above(head) && check_header(head);
}

bool manifest_head_is_sample(const struct manifest_head *head, const struct row *row) {
    if (row->line < head->rows[head->first].line)
        return false;
    if (!head->header || row->n_cells != head->header->n_cells)
        return true;
    for (size_t column = 0; column < row->n_cells; column++)
        if (strcmp(row_cell(row, column), row_cell(head->header, column)) != 0)
            return true;
    return false;
}

void manifest_head_free(struct manifest_head *head) {
    for (size_t row = 0; row < HEAD_ROWS; row++)
        row_free(&head->rows[row]);
}

struct column_tally manifest_head_tally(const struct manifest_head *head, size_t column) {
    struct column_tally tally = {.counts_rows = head->n_rows - head->first > 1};
    bool from_one = strcmp(row_cell(&head->rows[head->first], column), "1") == 0;
    for (size_t row = head->first; row < head->n_rows; row++) {
        if (!manifest_head_is_sample(head, &head->rows[row]))
            continue;
        const char *cell = row_cell(&head->rows[row], column);
        struct value value = row_reader_value(head->reader, cell);
        tally.counts_rows &=
            value.kind == VALUE_INTEGER && value.integer == (int64_t)(row - head->first + from_one);
        if (value_is_number(value)) {
            tally.numbers++;
        } else if (weigh_cell(head, &head->rows[row], column)) {
            tally.paths++;
        } else if (value.kind != VALUE_MISSING) {
            tally.names++;
            tally.near_numbers += spelling_is_numeric(cell);
        }
    }
    return tally;
}

static const char *remedy_for_absence(const struct manifest_head *head, const char *cell,
                                      int cause) {
    if (cause == EACCES)
        return "the daemon's user must be able to read them";
    const char *last_space = strrchr(cell, ' ');
    if (last_space && manifest_path_exists(head->paths, last_space + 1))
        return "put the path first on each line, or separate the columns with commas or tabs";
    return "list whole names, from the manifest's folder or from the folder that root= gives";
}

bool manifest_head_check_files(const struct manifest_head *head, size_t column) {
    const struct row *first = NULL;
    int cause = 0;
    for (size_t row = head->n_rows; row-- > head->first;) {
        const char *cell = row_cell(&head->rows[row], column);
        if (!*cell)
            continue;
        if (manifest_path_exists(head->paths, cell))
            return true;
        first = &head->rows[row];
        cause = errno;
    }
    if (!first)
        return true; /* they are reported as missing values */
    const char *remedy = remedy_for_absence(head, row_cell(first, column), cause);
    const char *path = manifest_path_check(head->paths, row_cell(first, column), first->line);
    if (path && cause == OUT_OF_REACH)
        return scan_refuse_path(head->paths->scan, path);
    return path && fail_at(head->paths->scan, first->line,
                           "cannot find '%.500s' (%s), nor the files after it; %s", path,
                           strerror(cause), remedy);
}
