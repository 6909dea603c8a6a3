#include "dataset/folder/folder.h"

#include <string.h>

#include "base/cleanup.h"
#include "dataset/classes.h"
#include "dataset/folder/tree.h"
#include "dataset/names.h"
#include "dataset/shards/shards.h"
#include "dataset/spelling.h"

struct image_folder {
    struct scan *scan;
    struct tree tree;
    struct tally unmapped; /* folders that the user's map lacks */
    struct tally misspelt; /* those of them that it has under a name that looks alike */
};

static void pass_over(struct image_folder *folder, const struct class_map *map, const char *name) {
    enum { MOST_COMPARED = 1 << 18 };
    tally_add(&folder->unmapped, "%s", name);
    if (folder->unmapped.count * json_object_object_length(map->labels) > MOST_COMPARED)
        return;
    const char *given = class_map_lookalike(map, name);
    if (given)
        tally_add(&folder->misspelt, "'%.200s' differs from its '%.200s' only in %s", name, given,
                  spelling_difference(name, given));
}

/* A folder that looks like clutter is a class if the user's map names it. */
static bool list_classes(struct image_folder *folder) {
    struct tree *tree = &folder->tree;
    const struct listing *top = &tree->top.listing;
    AUTO(class_map_free) struct class_map map = {0};
    for (size_t i = 0; i < top->count; i++)
        if (top->entries[i]->kind == NAME_FOLDER && !folder_is_clutter(top->entries[i]->name))
            class_map_meet(&map, top->entries[i]->name);
    if (!class_map_settle(&map, folder->scan))
        return false;

    for (size_t i = 0; i < top->count; i++) {
        const char *name = top->entries[i]->name;
        int64_t label;
        if (top->entries[i]->kind != NAME_FOLDER)
            continue;
        if (class_map_find(&map, name, &label))
            tree_add_class(tree, name, label);
        else if (folder_is_clutter(name))
            tally_add(&tree->clutter, "%s", name);
        else
            pass_over(folder, &map, name);
    }
    return tree_list_classes(tree, folder->scan);
}

static void forget_classes(struct table_builder *table) {
    buffer_free(&table->classes);
    buffer_free(&table->notice);
    table->header.n_classes = 0;
}

static bool add_images(struct scan *scan, struct directory *directories, size_t n_directories,
                       uint64_t n_images, bool rare_too) {
    struct table_builder *table = scan->table;
    if (!scan_check_count(scan, n_images))
        return false;
    size_t paths_size = 0;
    for (struct directory *each = directories; each < directories + n_directories; each++)
        paths_size += each->listing.count * strlen(each->path) + each->listing.arena.size;
    if (!scan_reserve(scan, &table->paths, paths_size))
        return false;
    for (uint32_t i = 0; i < table->header.n_columns; i++)
        if (!scan_reserve(scan, &table->rows[i], n_images * table->header.columns[i].stride))
            return false;

    for (struct directory *each = directories; each < directories + n_directories; each++) {
        size_t length = strlen(each->path);
        for (size_t i = 0; i < each->listing.count; i++) {
            const struct entry *entry = each->listing.entries[i];
            if (entry->kind != NAME_IMAGE && !(rare_too && entry->kind == NAME_RARE_IMAGE))
                continue;
            struct cell cell = {.path = table->paths.size, .length = CELL_WHOLE_FILE};
            buffer_append(&table->paths, each->path, length);
            buffer_append(&table->paths, "/", length > 0);
            table_add_path(table, entry->name);
            table_add_row(table, (const void *[]){&cell, &each->label});
        }
        listing_free(&each->listing);
    }
    return true;
}

static void report(struct scan *scan, const struct tally *tally, const char *what,
                   const char *why) {
    if (tally->count)
        scan_notice(scan, "ignored %" PRIu64 " %s, such as '%s'%s", tally->count, what,
                    tally->first, why);
}

static void report_loss(struct scan *scan, const struct tally *tally, const char *what,
                        const char *why) {
    scan->table->header.incomplete |= tally->count > 0;
    report(scan, tally, what, why);
}

static void report_absent(struct scan *scan, const struct tally *files) {
    report_loss(scan, &files[NAME_UNFINISHED], "unfinished download(s)", "; finish or remove them");
    report_loss(scan, &files[NAME_DEAD_LINK], "link(s) that lead nowhere",
                "; mount or restore what they point to, or remove them");
}

/* `files` are those among which the samples were looked for. */
static void report_unread(struct scan *scan, const struct tally *files) {
    report_absent(scan, files);
    report_loss(scan, &files[NAME_FOREIGN_IMAGE], "image(s) in a format that stoker does not read",
                "; convert them to JPEG or PNG");
    /* One alone is likelier a stray, as the script RENAME2 in Caltech-256 is. */
    (files[NAME_MISNAMED].count > 1 ? report_loss : report)(
        scan, &files[NAME_MISNAMED], "file(s) that lack an image's extension",
        "; if they are images, end their names with .jpg or list them in a manifest");
}

static struct tally classes_like(const struct table_builder *table, const char *pattern) {
    const char *name = (const char *)table->classes.bytes;
    struct tally found = {0};
    for (uint32_t i = 0; i < table->header.n_classes; i++, name += strlen(name) + 1)
        if (name_matches(name, pattern))
            tally_add(&found, "%s", name);
    return found;
}

#define TRAINING "train?(ing)"
#define HELD_OUT "val?(id|idation)|test?(ing)|dev"

/* Counts none unless the classes seem to be splits. */
static struct tally find_splits(const struct table_builder *table) {
    enum { MOST_SPLITS = 4 };
    struct tally plain = classes_like(table, "@(" TRAINING "|" HELD_OUT ")*([0-9])");
    if (plain.count > 1 && plain.count == table->header.n_classes)
        return plain;
    /* Such as "seg_train" and "test_set". It takes both, or they may be kinds of train. */
    return table->header.n_classes <= MOST_SPLITS &&
                   classes_like(table, "?(*[_-])@(" HELD_OUT ")?([0-9_-]*)").count
               ? classes_like(table, "?(*[_-])" TRAINING "?([0-9_-]*)")
               : (struct tally){0};
}

static bool classes_are_images_and_masks(const struct table_builder *table) {
    return classes_like(table, "@(image?(s)|img?(s)|JPEGImages)").count &&
           classes_like(table, "@(mask?(s)|SegmentationClass)").count;
}

static bool has_images(const struct listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        if (listing->entries[i]->kind == NAME_IMAGE)
            return true;
    return false;
}

/* As when an archive is unpacked into a folder of its own name. */
static bool classes_lie_deeper(const struct image_folder *folder) {
    const struct directory *all = tree_directories(&folder->tree);
    if (folder->scan->table->header.n_classes != 1 || has_images(&all->listing))
        return false;
    size_t n_filled = 0;
    for (size_t i = 1; i < tree_size(&folder->tree); i++)
        n_filled += has_images(&all[i].listing);
    return n_filled > 1;
}

static void report_classes(const struct image_folder *folder) {
    struct scan *scan = folder->scan;
    const struct tree *tree = &folder->tree;
    report(scan, &folder->unmapped, "folder(s) that 'classes' does not name", "");
    if (folder->misspelt.count)
        scan_loss(scan, "%s; spell them alike", folder->misspelt.first);
    if (json_object_object_get(scan->options, "classes"))
        return;
    if (tree->empty_classes.count)
        scan_notice(scan,
                    "%" PRIu64 " class(es) have no images, such as '%s', and keep their numbers",
                    tree->empty_classes.count, tree->empty_classes.first);
    struct tally splits = find_splits(scan->table);
    if (splits.count)
        scan_notice(scan,
                    "took splits such as '%s' for classes, as ImageFolder does; name one split's "
                    "folder or, if they are classes, give classes=",
                    splits.first);
    if (classes_are_images_and_masks(scan->table))
        scan_notice(scan,
                    "took the folders of images and of masks for classes, as ImageFolder does; "
                    "pair their files in a manifest or in stoker.Files or, if they are "
                    "classes, give classes=");
    if (classes_lie_deeper(folder))
        scan_notice(
            scan,
            "took '%.200s' for the only class, as ImageFolder does, so every label is 0; if "
            "the classes are inside it, name that folder, or else give classes=",
            (const char *)scan->table->classes.bytes);
}

#define NAME_THE_SHARDS "; to read those, name them with a pattern such as '*.tar'"

static bool scan_classes(struct image_folder *folder) {
    struct scan *scan = folder->scan;
    const struct tree *tree = &folder->tree;
    if (!scan_check_options(scan, "a folder of images", (const char *[]){"classes", NULL}))
        return false;
    /* With nothing that ImageFolder lists, there is no numbering of samples to keep. */
    bool rare_only = tree->beneath[NAME_IMAGE].count == 0;

    report_absent(scan, tree->loose);
    report_unread(scan, tree->beneath);
    report(scan, &tree->clutter, "hidden or system folder(s) or '._' file(s)",
           "; ImageFolder lists them, so its class and sample numbers may differ");
    struct tally loose = tree->loose[tree->loose[NAME_IMAGE].count ? NAME_IMAGE : NAME_RARE_IMAGE];
    loose.count = count_images(tree->loose);
    /* A few are covers or previews. */
    (loose.count > count_images(tree->beneath) ? report_loss : report)(
        scan, &loose, "image(s) outside the class folders", ", as ImageFolder does");
    if (!rare_only)
        report_loss(scan, &tree->beneath[NAME_RARE_IMAGE], "image(s) with an unusual extension",
                    ", as ImageFolder does; a manifest can list them");
    report_classes(folder);
    report(scan, &tree->beneath[NAME_OTHER], "file(s) of an unknown kind", ", as ImageFolder does");
    report(scan, &tree->beneath[NAME_SHARD], "tar file(s) in the class folders", "; unpack them");
    if (tree->loose[NAME_SHARD].count > 1) /* one is what the folders came out of */
        report(scan, &tree->loose[NAME_SHARD], "tar file(s) beside the class folders",
               NAME_THE_SHARDS);

    table_add_column(scan->table, (struct column){.name = "image", .kind = COLUMN_IMAGES});
    table_add_column(
        scan->table,
        (struct column){.name = "label", .kind = COLUMN_DENSE, .dtype = STOKER_DTYPE_INT64});
    return add_images(scan, tree_directories(tree), tree_size(tree),
                      tree->beneath[rare_only ? NAME_RARE_IMAGE : NAME_IMAGE].count, rare_only);
}

static bool scan_flat(struct image_folder *folder) {
    struct scan *scan = folder->scan;
    struct tree *tree = &folder->tree;
    if (!scan_check_options(scan, "a folder whose images are not in class folders",
                            (const char *[]){NULL}))
        return false;
    report_unread(scan, tree->loose);
    report(scan, &tree->beneath[NAME_RARE_IMAGE], "image(s) in subfolders", "");
    report(scan, &tree->loose[NAME_SHARD], "tar file(s) beside the images", NAME_THE_SHARDS);
    report(scan, &tree->loose[NAME_OTHER], "file(s) of an unknown kind", "");
    table_add_column(scan->table, (struct column){.name = "image", .kind = COLUMN_IMAGES});
    return add_images(scan, &tree->top, 1, count_images(tree->loose), true);
}

static bool scan_shards(const struct image_folder *folder) {
    const struct listing *top = &folder->tree.top.listing;
    AUTO_FREE const char **names = allocate(top->count, sizeof *names);
    struct scan shards = *folder->scan;
    shards.files = names;
    for (size_t i = 0; i < top->count; i++)
        if (top->entries[i]->kind == NAME_SHARD)
            names[shards.n_files++] = top->entries[i]->name;
    report_absent(&shards, folder->tree.loose);
    report(&shards, &folder->tree.beneath[NAME_SHARD], "shard(s) in subfolders",
           "; to read those, name them with a pattern such as '*/*.tar'");
    return shards_scan(&shards);
}

static const char *example_of(const struct tree *tree, enum name_kind kind) {
    return tree->loose[kind].count     ? tree->loose[kind].first
           : tree->beneath[kind].count ? tree->beneath[kind].first
                                       : NULL;
}

static bool explain_no_images(const struct image_folder *folder) {
    struct error *error = folder->scan->error;
    const char *example;
    if (folder->unmapped.count)
        return fail(error, STOKER_ERROR_SOURCE,
                    "it has no images in the folders that 'classes' names; it also has '%s'",
                    folder->unmapped.first);
    if ((example = example_of(&folder->tree, NAME_UNFINISHED)))
        return fail(error, STOKER_ERROR_SOURCE,
                    "it has no images, and '%s' is an unfinished download; finish it", example);
    if ((example = example_of(&folder->tree, NAME_DEAD_LINK)))
        return fail(error, STOKER_ERROR_SOURCE,
                    "it has no images, and the link '%s' leads nowhere; mount or restore what it "
                    "points to",
                    example);
    if ((example = example_of(&folder->tree, NAME_FOREIGN_IMAGE)))
        return fail(error, STOKER_ERROR_SOURCE,
                    "it has no images that stoker reads; convert files such as '%s' to JPEG or PNG",
                    example);
    if ((example = example_of(&folder->tree, NAME_SHARD)))
        return fail(error, STOKER_ERROR_SOURCE,
                    "it has no images; to read shards such as '%s', name the folder that holds "
                    "them, or a pattern",
                    example);
    if ((example = example_of(&folder->tree, NAME_DATASET)))
        return fail(error, STOKER_ERROR_SOURCE,
                    "it has no images; to read a manifest or an array such as '%s', name the file "
                    "itself",
                    example);
    if ((example = example_of(&folder->tree, NAME_MISNAMED)))
        return fail(error, STOKER_ERROR_SOURCE,
                    "no file in it has an image's extension; if files such as '%s' are images, end "
                    "their names with .jpg or list them in a manifest",
                    example);
    return fail(error, STOKER_ERROR_SOURCE,
                "it has no images; expected a subfolder of images for each class, as in cats/1.jpg "
                "and dogs/2.png");
}

static void folder_free(struct image_folder *folder) {
    tree_free(&folder->tree);
}

bool folder_scan(struct scan *scan) {
    AUTO(folder_free)
    struct image_folder folder = {.scan = scan};
    const struct tree *tree = &folder.tree;
    if (!tree_list_top(&folder.tree, scan) || !list_classes(&folder))
        return false;
    uint64_t n_loose = count_images(tree->loose);
    if (tree->beneath[NAME_IMAGE].count || tree->beneath[NAME_RARE_IMAGE].count > n_loose)
        return scan_classes(&folder);
    forget_classes(scan->table);
    if (n_loose)
        return scan_flat(&folder);
    return tree->loose[NAME_SHARD].count ? scan_shards(&folder) : explain_no_images(&folder);
}
