#include "dataset/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/arith.h"

/* The commonest come first. */
static const struct {
    enum name_kind kind;
    const char *extensions[16];
} kinds[] = {
    {NAME_IMAGE, {"jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "ppm", "pgm"}},
    {NAME_RARE_IMAGE, {"gif", "jfif", "jpe", "pbm", "pnm"}},
    {NAME_FOREIGN_IMAGE, {"heic", "heif", "avif", "jxl", "jp2"}},
    {NAME_SHARD, {"tar", "tgz", "tbz2", "txz"}},
    {NAME_DATASET, {"csv", "tsv", "txt", "jsonl", "npy", "npz"}},
    {NAME_ASIDE,
     {"json", "xml", "md", "yaml", "yml", "bak", "xmp", "log", "py", "ipynb", "sh", "cache", "mat",
      "pt", "cls"}},
    {NAME_ASIDE, {"caption", "pts", "md5", "sha256", "Identifier" /* Windows' Zone.Identifier */}},
};

const char *const unfinished_extensions[] = {
    "part",  "crdownload", "partial", "download", "filepart", "opdownload", "incomplete",
    "aria2", "!qB",        "tmp",     "gstmp",    "icloud",   NULL};

static const char *const clutter[] = {
    "__MACOSX",
    ".AppleDouble",
    ".Trashes",
    "$RECYCLE.BIN",
    "System Volume Information",
    "Thumbs.db",
    "desktop.ini",
    "lost+found",
    "@eaDir",
    "#recycle",
    "#snapshot",
    "@Recycle",
    "@Recently-Snapshot",
    ".git",
    ".ipynb_checkpoints",
    "__pycache__",
};

enum name_kind kind_of_extension(const char *extension) {
    const char *dot = strrchr(extension, '.');
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
        for (const char *const *known = kinds[i].extensions; *known; known++)
            if (strcasecmp(dot ? dot + 1 : extension, *known) == 0)
                return kinds[i].kind;
    return NAME_OTHER;
}

bool name_matches(const char *name, const char *pattern) {
    return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

static enum name_kind kind_of_odd_file(const char *name, const char *dot) {
    if (strcasestr(name, ".tar.") && name_matches(name, "*.tar.@(gz|bz2|xz|zst|lz4)"))
        return NAME_SHARD;
    for (const char *const *extension = unfinished_extensions; dot && *extension; extension++)
        if (strcasecmp(dot + 1, *extension) == 0)
            return NAME_UNFINISHED;
    if (name[0] == '.' && name_matches(name, ".*.@(jpg|jpeg|png|webp|tar).??????")) /* rsync's */
        return NAME_UNFINISHED;
    if (name[0] == '.' || name_is_clutter(name, strlen(name)))
        return NAME_ASIDE;
    if (!dot) /* unless it has a number, it is a LICENSE or a Makefile */
        return strpbrk(name, "0123456789") && !strstr(name, "SUM") ? NAME_MISNAMED
               : isupper((unsigned char)name[0])                   ? NAME_ASIDE
                                                                   : NAME_OTHER;
    return name_matches(dot, ".@(jpg|jpeg|png|webp)[!a-z]*") ? NAME_MISNAMED : NAME_OTHER;
}

enum name_kind kind_of_file(const char *name) {
    const char *dot = strrchr(name, '.');
    enum name_kind kind = dot ? kind_of_extension(dot + 1) : NAME_OTHER;
    if (name[0] == '.' && name[1] == '_')
        return kind == NAME_IMAGE ? NAME_TWIN : NAME_ASIDE;
    return kind == NAME_OTHER ? kind_of_odd_file(name, dot) : kind;
}

bool name_is_clutter(const char *name, size_t length) {
    for (size_t i = 0; i < ARRAY_LENGTH(clutter); i++)
        if (strlen(clutter[i]) == length && strncasecmp(name, clutter[i], length) == 0)
            return true;
    return false;
}
