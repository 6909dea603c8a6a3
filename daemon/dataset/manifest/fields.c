#include "dataset/manifest/fields.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/json_cleanup.h"
#include "dataset/names.h"

enum { COLUMNS_SHOWN = 20, MOST_COLUMNS = 1 << 16 };

#define LABEL_HEADINGS                                                                             \
    "@(label?(s)|class?(es)|target?(s)|categor@(y|ies))?(?([ _-])@(id|idx|index|name))"
#define MASK_HEADINGS                                                                              \
    "?(*[ _-])@(mask|seg|segmentation|label|annotation)?(s)"                                       \
    "?(?([ _-])@(path|file|filename|name|map)?(s))"
#define INDEX_HEADINGS "@(unnamed: +([0-9])*|level_+([0-9])|index|idx)"
#define ID_HEADINGS "?(@(image|img|file|sample|row)?([ _-]))id"
/* They often stand beside labels, and seldom are labels. */
#define ASIDE_HEADINGS                                                                             \
    "@(?(k)fold|split|?(sub)set|is_@(train|valid)|width|height|caption|text|title)"

/* What a column is to a manifest that comes without the option "columns". */
enum role { ROLE_NONE, ROLE_IMAGE, ROLE_MASK, ROLE_LABEL, ROLE_NUMBER, ROLE_NAME, ROLE_OTHER };
enum { N_ROLES = ROLE_OTHER + 1 };

static const char *const default_names[] = {[FIELD_IMAGES] = "image",
                                            [FIELD_MASKS] = "mask",
                                            [FIELD_NUMBERS] = "label",
                                            [FIELD_NAMES] = "label"};

struct column_title column_title(const struct manifest_head *head, size_t column) {
    struct column_title title;
    const char *heading = manifest_heading(head, column);
    if (*heading)
        snprintf(title.text, sizeof title.text, "\"%.*s\"", COLUMN_NAME_SIZE - 1, heading);
    else
        snprintf(title.text, sizeof title.text, "%zu", column);
    return title;
}

/* To free(). */
static char *list_columns(const struct manifest_head *head) {
    char *list = format_text("%s", column_title(head, 0).text);
    for (size_t column = 1; column < head->n_columns; column++) {
        AUTO_FREE char *before = list;
        if (column == COLUMNS_SHOWN)
            return format_text("%s and %zu more", before, head->n_columns - column);
        list = format_text("%s, %s", before, column_title(head, column).text);
    }
    return list;
}

static enum field_kind kind_by_tally(const struct manifest_head *head, size_t column,
                                     struct column_tally tally) {
    const char *heading = manifest_heading(head, column);
    if (column == head->path_column || tally.paths > tally.names + tally.numbers)
        return name_matches(heading, MASK_HEADINGS) ? FIELD_MASKS : FIELD_IMAGES;
    /* So that the error is about 1,200, and not about the 950 beside it. */
    if (tally.numbers > 0 && tally.near_numbers == tally.names &&
        !json_object_object_get(head->paths->scan->options, "classes"))
        return FIELD_NUMBERS;
    return tally.names > tally.numbers ? FIELD_NAMES : FIELD_NUMBERS;
}

static enum field_kind kind_of(const struct manifest_head *head, size_t column) {
    return kind_by_tally(head, column, manifest_head_tally(head, column));
}

static struct manifest_field *add_field(struct manifest_fields *fields, enum field_kind kind,
                                        const char *name) {
    struct manifest_field *field = &fields->at[fields->count++];
    field->kind = kind;
    snprintf(field->name, sizeof field->name, "%s", name ? name : default_names[kind]);
    for (const struct manifest_field *other = fields->at; other < field; other++)
        if (strcmp(other->name, field->name) == 0)
            snprintf(field->name, sizeof field->name, "%s%zu", default_names[kind], fields->count);
    return field;
}

static void add_column(struct manifest_field *field, size_t column) {
    buffer_append(&field->columns, &column, sizeof column);
}

static enum role role_of(const struct manifest_head *head, size_t column) {
    const char *heading = manifest_heading(head, column);
    struct column_tally tally = manifest_head_tally(head, column);
    enum field_kind kind = kind_by_tally(head, column, tally);
    if (kind == FIELD_IMAGES || kind == FIELD_MASKS)
        return kind == FIELD_IMAGES ? ROLE_IMAGE : ROLE_MASK;
    if (name_matches(heading, LABEL_HEADINGS))
        return ROLE_LABEL;
    bool unnamed = head->header && !*heading;
    if (name_matches(heading, INDEX_HEADINGS) || (unnamed && column == 0) ||
        (unnamed && tally.names + tally.numbers == 0))
        return ROLE_NONE;
    /* A number before the path is as likely to be the row's as a label. */
    if (!head->header && column < head->path_column && kind == FIELD_NUMBERS) {
        if (head->n_columns > head->path_column + 1)
            return tally.counts_rows ? ROLE_NONE : ROLE_OTHER;
        if (column > 0)
            return ROLE_OTHER;
    }
    if ((tally.counts_rows && column < head->path_column) || name_matches(heading, ID_HEADINGS) ||
        name_matches(heading, ASIDE_HEADINGS))
        return ROLE_OTHER;
    return kind == FIELD_NUMBERS ? ROLE_NUMBER : ROLE_NAME;
}

/* Which role the labels have, or ROLE_OTHER if that is not plain. */
static enum role choose_labels(const size_t *counts) {
    if (counts[ROLE_LABEL] > 0)
        return counts[ROLE_LABEL] == 1 ? ROLE_LABEL : ROLE_OTHER;
    if (counts[ROLE_OTHER] > 0 || counts[ROLE_NAME] + (counts[ROLE_NUMBER] > 0) > 1)
        return ROLE_OTHER;
    return counts[ROLE_NAME] ? ROLE_NAME : ROLE_NUMBER;
}

/* The last of the columns that are likeliest to be labels. */
static size_t likeliest_label(const struct manifest_head *head, const enum role *roles) {
    static const int likelihood[N_ROLES] = {[ROLE_LABEL] = 3, [ROLE_NUMBER] = 2, [ROLE_NAME] = 2,
                                            [ROLE_MASK] = 2,  [ROLE_IMAGE] = 1,  [ROLE_OTHER] = 1};
    size_t best = head->path_column == 0 && head->n_columns > 1;
    for (size_t column = best; column < head->n_columns; column++)
        if (column != head->path_column && likelihood[roles[column]] >= likelihood[roles[best]])
            best = column;
    return best;
}

static bool ambiguous(const struct manifest_head *head, const enum role *roles) {
    size_t example = likeliest_label(head, roles);
    AUTO_FREE char *list = list_columns(head);
    return fail_at(
        head->paths->scan, (head->header ? head->header : &head->rows[head->first])->line,
        "it is not plain which columns to load, of %s; choose them, as in "
        "columns=[%s, %s]%s",
        list, column_title(head, head->path_column).text, column_title(head, example).text,
        head->header ? "" : ", or add a header such as path,label or image,mask");
}

static void add_role(struct manifest_fields *fields, const struct manifest_head *head,
                     const enum role *roles, enum role role) {
    struct manifest_field *field = NULL;
    for (size_t column = 0; column < head->n_columns; column++) {
        if (roles[column] != role)
            continue;
        if (field)
            field->matrix = true;
        else
            field = add_field(fields, kind_of(head, column), NULL);
        add_column(field, column);
    }
}

static bool choose_by_default(struct manifest_fields *fields, const struct manifest_head *head) {
    AUTO_FREE enum role *roles = allocate(head->n_columns, sizeof *roles);
    /* Beside the column that is plainly the images may be their bare names, or their URLs. */
    bool plain_images = heading_means_paths(manifest_heading(head, head->path_column));
    size_t counts[N_ROLES] = {0};
    for (size_t column = 0; column < head->n_columns; column++) {
        roles[column] = role_of(head, column);
        if (roles[column] == ROLE_IMAGE && column != head->path_column && plain_images)
            roles[column] = ROLE_OTHER;
        counts[roles[column]]++;
    }
    enum role labels = choose_labels(counts);
    if (labels == ROLE_OTHER || counts[ROLE_IMAGE] != 1 || counts[ROLE_MASK] > 1)
        return ambiguous(head, roles);
    add_role(fields, head, roles, ROLE_IMAGE);
    add_role(fields, head, roles, ROLE_MASK);
    add_role(fields, head, roles, labels);
    return true;
}

static bool malformed(const struct manifest_head *head) {
    return fail(head->paths->scan->error, STOKER_ERROR_INVALID,
                "'columns' must list 1 to %d fields, each a column's name, its number from 0, or "
                "a list of those",
                TABLE_MAX_COLUMNS);
}

/* Returns how many columns have the name. */
static size_t find_named(const struct manifest_head *head, const char *name, size_t *column) {
    size_t length = strlen(name), count = 0;
    cell_trim(&name, &length);
    for (size_t i = 0; length > 0 && i < head->n_columns; i++) {
        const char *heading = manifest_heading(head, i);
        if (strncasecmp(heading, name, length) == 0 && !heading[length]) {
            *column = i;
            count++;
        }
    }
    return count;
}

static bool find_column(const struct manifest_head *head, json_object *wanted, size_t *column) {
    size_t count;
    if (json_object_is_type(wanted, json_type_string)) {
        count = find_named(head, json_object_get_string(wanted), column);
    } else if (json_object_is_type(wanted, json_type_int)) {
        *column = json_object_get_int64(wanted);
        count = *column < head->n_columns;
    } else {
        return malformed(head);
    }
    if (count == 1)
        return true;
    AUTO_FREE char *list = list_columns(head);
    return fail(head->paths->scan->error, STOKER_ERROR_SOURCE,
                "it has %s column '%.200s'; its columns are %s; give columns= %s",
                count ? "more than one" : "no", json_object_get_string(wanted), list,
                head->header && !count ? "some of those" : "their numbers, from 0");
}

static bool add_matrix(struct manifest_fields *fields, const struct manifest_head *head,
                       json_object *list) {
    struct manifest_field *field = add_field(fields, FIELD_NUMBERS, NULL);
    field->matrix = true;
    for (size_t i = 0, column = 0; i < json_object_array_length(list); i++) {
        if (!find_column(head, json_object_array_get_idx(list, i), &column))
            return false;
        add_column(field, column);
    }
    return field_width(field) > 0 || malformed(head);
}

static bool add_single(struct manifest_fields *fields, const struct manifest_head *head,
                       json_object *wanted) {
    size_t column = 0;
    if (!find_column(head, wanted, &column))
        return false;
    bool named = json_object_is_type(wanted, json_type_string);
    const char *name = named ? json_object_get_string(wanted) : NULL;
    add_column(add_field(fields, kind_of(head, column), name), column);
    return true;
}

static bool choose_by_option(struct manifest_fields *fields, const struct manifest_head *head,
                             json_object *option) {
    size_t count = length_of(option);
    if (count == 0 || count > TABLE_MAX_COLUMNS)
        return malformed(head);
    for (size_t i = 0; i < count; i++) {
        json_object *wanted = json_object_array_get_idx(option, i);
        if (!(json_object_is_type(wanted, json_type_array) ? add_matrix(fields, head, wanted)
                                                           : add_single(fields, head, wanted)))
            return false;
    }
    return true;
}

/* A table has one class map. If that is given and no field holds names, the first label does. */
static bool settle_names(struct manifest_fields *fields, struct scan *scan) {
    struct manifest_field *names = NULL, *first_label = NULL;
    for (struct manifest_field *field = fields->at; field < fields->at + fields->count; field++) {
        if (field->kind == FIELD_NAMES && names)
            return fail(scan->error, STOKER_ERROR_SOURCE,
                        "both '%s' and '%s' hold names, and there is one class map; leave one out "
                        "of columns=, or write it as numbers",
                        names->name, field->name);
        if (field->kind == FIELD_NAMES)
            names = field;
        if (field->kind == FIELD_NUMBERS && !field->matrix && !first_label)
            first_label = field;
    }
    if (!names && first_label && json_object_object_get(scan->options, "classes"))
        first_label->kind = FIELD_NAMES;
    return true;
}

bool manifest_fields_choose(struct manifest_fields *fields, const struct manifest_head *head) {
    struct scan *scan = head->paths->scan;
    if (head->n_columns > MOST_COLUMNS)
        return fail(scan->error, STOKER_ERROR_SOURCE,
                    "it has more than %d columns; give such labels to stoker.Files as an array",
                    MOST_COLUMNS);
    json_object *option = json_object_object_get(scan->options, "columns");
    return (option ? choose_by_option(fields, head, option) : choose_by_default(fields, head)) &&
           settle_names(fields, scan);
}

void manifest_fields_free(struct manifest_fields *fields) {
    for (size_t i = 0; i < fields->count; i++) {
        buffer_free(&fields->at[i].columns);
        number_survey_free(&fields->at[i].numbers);
    }
}
