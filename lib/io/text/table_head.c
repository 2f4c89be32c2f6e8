#include "io/text/table_head.h"

#include "core/numeric.h"
#include "io/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { X, Y, Z, ELEVATION };

static const char OTHER_QUANTITY[] =
    "names a column that is not x, y or z in metres with z down; convert the coordinates";

bool tlrs_table_next_row(tlrs_table *in) {
    while (*in->next) {
        tlrs_row_split(&in->next, &in->row);
        in->line++;
        if (in->row.count > 0) return true;
    }
    return false;
}

/* Whether one of a cell's words is in the list. */
static bool mentions(tlrs_cell cell, const char *const *words) {
    for (int at = 0; at < cell.length; at++) {
        if (at > 0 && isalpha((unsigned char)cell.text[at - 1])) continue;
        for (const char *const *word = words; *word; word++)
            if (tlrs_cell_begins((tlrs_cell){cell.text + at, cell.length - at}, *word)) return true;
    }
    return false;
}

static bool is_number(tlrs_cell cell) {
    double value;
    return tlrs_cell_number(cell, '.', &value) || tlrs_cell_number(cell, ',', &value);
}

/* A faulty first row must not pass for a title, so this asks less than reading the row does. */
static bool looks_like_data(const tlrs_table *in) {
    static const char *const gaps[] = {"nan", "inf", "na", "n/a", "null", "none", NULL};
    const tlrs_row *row = &in->row;
    int numbers = 0;
    for (int i = 0; i < row->count; i++)
        numbers += is_number(row->cells[i]) ||
                   (row->cells[i].length <= 4 && mentions(row->cells[i], gaps));
    const char first = row->cells[0].text[0];
    if (row->is_comment) return false;
    if (row->count == in->wanted && first && strchr("+-.0123456789", first))
        return numbers > 0 || row->count == 1;
    return 2 * numbers > row->count && (numbers == row->count || numbers + 1 >= in->wanted);
}

/* Cuts the next word off the text. A capital after a small letter begins a word, as in DepthFt. */
static bool next_word(tlrs_cell *rest, tlrs_cell *word) {
    const unsigned char *at = (const unsigned char *)rest->text, *end = at + rest->length;
    while (at < end && !isalpha(*at) && *at < 0x80) at++;
    const unsigned char *start = at;
    while (at < end && (isalpha(*at) || *at >= 0x80) &&
           !(at > start && isupper(*at) && islower(at[-1]) && at[-1] != 'k'))
        at++;
    *word = (tlrs_cell){(const char *)start, (int)(at - start)};
    *rest = (tlrs_cell){(const char *)at, (int)(end - at)};
    return word->length > 0;
}

static double unit_size(tlrs_quantity quantity, tlrs_cell word) {
    return tlrs_unit_size(quantity, word.text, word.length);
}

static bool is_unit(tlrs_cell word) {
    return unit_size(TLRS_LENGTH, word) + unit_size(TLRS_TIME, word) +
               unit_size(TLRS_FREQUENCY, word) + unit_size(TLRS_ANGLE, word) >
           0;
}

static bool is_foreign_unit(tlrs_quantity quantity, tlrs_cell word) {
    return unit_size(quantity, word) != 0 && unit_size(quantity, word) != 1;
}

static int coordinate_named(tlrs_cell cell) {
    static const char *const names[][8] = {
        [X] = {"x", "sx", "gx", "rx", "east", "easting"},
        [Y] = {"y", "sy", "gy", "ry", "north", "northing"},
        [Z] = {"z", "sz", "gz", "rz", "depth", "sdepth"},
        [ELEVATION] = {"elevation", "elev", "height", "gelev", "selev", "altitude", "alt"}};
    for (int coordinate = X; coordinate <= ELEVATION; coordinate++)
        if (mentions(cell, names[coordinate])) return coordinate;
    return TLRS_NO_CELL;
}

/* Whether a column's name shows that it holds a time, an angle, a height or an index. The words for
 * an index may also qualify a coordinate, as in CDP_X or "inline (m)". */
static bool names_other_quantity(tlrs_cell cell) {
    static const char *const others[] = {
        "time",      "twt",  "owt",      "twtt",     "ms",  "msec",      "sec",      "seconds",
        "index",     "idx",  "lat",      "latitude", "lon", "longitude", "\302\260", "md",
        "elevation", "elev", "altitude", "height",   "up",  "upward",    "upwards",  NULL};
    static const char *const indices[] = {"inline", "iline", "il",     "xline", "crossline", "xl",
                                          "cdp",    "cmp",   "sample", "ix",    "iy",        "iz",
                                          "i",      "j",     "k",      "t",     NULL};
    bool is_index = false, is_length = coordinate_named(cell) != TLRS_NO_CELL;
    tlrs_cell rest = cell;
    for (tlrs_cell word; next_word(&rest, &word);) {
        const bool is_bracketed = word.text > cell.text && strchr("([", word.text[-1]);
        if (mentions(word, others) || (is_bracketed && unit_size(TLRS_TIME, word) > 0)) return true;
        is_index |= mentions(word, indices);
        is_length |= unit_size(TLRS_LENGTH, word) > 0 ||
                     mentions(word, (const char *const[]){"x", "y", "z", NULL});
    }
    return is_index && !is_length;
}

/* Where spaces separate the cells, a unit in brackets belongs to the name before it. */
static tlrs_row column_names(const tlrs_row *row) {
    tlrs_row names = *row;
    names.count = 0;
    for (const tlrs_cell *cell = row->cells; cell < row->cells + row->count; cell++) {
        if (row->separator != ' ' || (*cell->text != '(' && *cell->text != '['))
            names.cells[names.count++] = *cell;
        else if (names.count > 0)
            names.cells[names.count - 1].length =
                (int)(cell->text - names.cells[names.count - 1].text) + cell->length;
    }
    return names;
}

typedef struct {
    int64_t line; /* 0 if there is none */
    int cell_count, place[4];
    bool repeats, foreign_units;
    bool other_quantity; /* in the column of x, y or z */
    bool is_followed;    /* The names, and not the order, decide which cells are read. */
    bool is_delimited;   /* so that it may name empty columns at the end */
    char separator;
} header;

/* Keeps the last line above the data that names two coordinates or more. */
static void consider_header(const tlrs_table *in, header *best) {
    static const char *const units[] = {"km", "ft", "feet", "cm", "mm", "deg", "degrees", NULL};
    header found = {.line = in->line,
                    .place = {TLRS_NO_CELL, TLRS_NO_CELL, TLRS_NO_CELL, TLRS_NO_CELL}};
    int named = 0;
    found.separator = in->row.separator;
    found.is_delimited = !isspace((unsigned char)in->row.separator);
    const tlrs_row names = column_names(&in->row);
    for (int i = 0; i < in->row.count; i++)
        found.foreign_units |= mentions(in->row.cells[i], units);
    for (; found.cell_count < names.count; found.cell_count++) {
        const tlrs_cell name = names.cells[found.cell_count];
        const int coordinate = coordinate_named(name);
        if (coordinate == TLRS_NO_CELL) continue;
        found.repeats |= found.place[coordinate] != TLRS_NO_CELL;
        found.other_quantity |= coordinate != ELEVATION && names_other_quantity(name);
        found.place[coordinate] = found.cell_count;
        named++;
    }
    if (named >= 2)
        *best = found;
    else
        best->foreign_units |= found.foreign_units && best->line == in->line - 1 && best->line;
}

static tlrs_status follow_header(tlrs_table *in, header *names, tlrs_error *err) {
    const int *place = names->place;
    const bool in_order = place[X] <= place[Y] && place[Y] < place[Z];
    const char *problem = NULL;
    if (names->foreign_units)
        problem = "names a unit other than metres; convert the coordinates to metres";
    else if (place[Z] == TLRS_NO_CELL && place[ELEVATION] != TLRS_NO_CELL)
        problem = "names an elevation; give z, which points down";
    else if (names->other_quantity)
        problem = OTHER_QUANTITY;
    else if (names->cell_count >= in->cell_count && !names->repeats && place[X] != TLRS_NO_CELL &&
             place[Z] != TLRS_NO_CELL && (place[Y] != TLRS_NO_CELL || in->cell_count == 2) &&
             (names->cell_count == in->cell_count || names->is_delimited) &&
             tlrs_max(place[X], tlrs_max(place[Y], place[Z])) < in->cell_count)
        names->is_followed = true;
    else if (in->cell_count != 3 ||
             !(in_order || (place[Z] == TLRS_NO_CELL && place[X] < place[Y])))
        problem = "does not match the rows below, or lacks x, y or z; name each column in one word";
    if (names->is_followed) memcpy(in->place, place, sizeof in->place);
    if (!problem) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: the header on line %" PRId64 " %s", in->path,
                     names->line, problem);
}

static tlrs_cell whole_line(const tlrs_row *row) {
    const tlrs_cell *first = row->cells, *last = first + row->count - 1;
    return (tlrs_cell){first->text, (int)(last->text - first->text) + last->length};
}

/* Whether a line gives the unit of the data as another than ours. A unit after a number, or in a
 * line that does not speak of the data, is only part of a title. */
static bool names_foreign_unit(const tlrs_table *in) {
    static const char *const topics[] = {
        "unit",        "units",  "uom",      "in",        "x",      "y",
        "z",           "xy",     "xyz",      "depth",     "depths", "coordinate",
        "coordinates", "coords", "position", "positions", NULL};
    static const char *const angular[] = {"rad/s", "radians", "omega", "in samples", NULL};
    const tlrs_cell line = whole_line(&in->row);
    bool foreign = false, timed = false, only_units = true, on_topic = false;
    tlrs_cell rest = line;
    for (tlrs_cell word; next_word(&rest, &word);) {
        const char *before = word.text;
        while (before > line.text && before[-1] == ' ') before--;
        const char previous = (char)(before > line.text ? before[-1] : ' ');
        only_units &= is_unit(word);
        if (tlrs_cell_begins(word, "us") && isupper((unsigned char)*word.text))
            continue; /* the country */
        on_topic |= mentions(word, topics) || (strchr("([", previous) && is_unit(word));
        if (in->wanted == 3 && isdigit((unsigned char)previous)) continue;
        timed |= unit_size(TLRS_TIME, word) + unit_size(TLRS_ANGLE, word) > 0;
        foreign |= in->wanted == 3
                       ? is_foreign_unit(TLRS_LENGTH, word)
                       : is_foreign_unit(TLRS_TIME, word) || is_foreign_unit(TLRS_FREQUENCY, word);
    }
    if (in->wanted == 1) return foreign || mentions(line, angular);
    return (foreign && (on_topic || only_units)) || (timed && only_units && in->row.count == 3) ||
           mentions(line, (const char *const[]){"in degrees", "decimal degrees", NULL});
}

/* Whether a line names the columns that are read by their order as something else than x, y, z. */
static bool names_other_columns(const tlrs_table *in, const tlrs_table *data) {
    const tlrs_row names = column_names(&in->row);
    int known = 0;
    bool other = false;
    if (names.count != data->cell_count) return false;
    for (int axis = X; axis <= Z; axis++) {
        const tlrs_cell name = names.cells[data->place[axis]];
        const int coordinate = coordinate_named(name);
        if (is_number(name)) return false;
        known += coordinate != TLRS_NO_CELL || names_other_quantity(name);
        other |= (coordinate != TLRS_NO_CELL && coordinate != axis) || names_other_quantity(name);
    }
    return other &&
           known >= (names.separator != ' ' && names.separator == data->row.separator ? 1 : 2);
}

/* Whether a cell begins as a number does, perhaps after a sign that is not ASCII. */
static bool resembles_number(tlrs_cell cell) {
    int at = 0;
    while (at < cell.length && !isalnum((unsigned char)cell.text[at])) at++;
    return at < cell.length && isdigit((unsigned char)cell.text[at]);
}

/* Whether a line that passed for a title has too much in common with the first row of data. */
static bool may_be_faulty_row(const tlrs_table *in, const tlrs_table *data, const header *names) {
    const tlrs_row *row = &in->row;
    const tlrs_cell line = whole_line(row);
    int numbers = 0, words = 0, leading = 0;
    bool has_unit = false;
    if (row->is_comment || in->line == names->line ||
        strspn(line.text, "-=_*+|:~ \t") >= (size_t)line.length)
        return false;
    for (int i = 0; i < data->wanted; i++)
        numbers += data->place[i] >= 0 && data->place[i] < row->count &&
                   resembles_number(row->cells[data->place[i]]);
    for (int i = data->cell_count > data->wanted; i < row->count; i++) {
        tlrs_cell rest = row->cells[i], word;
        if (resembles_number(rest) || *rest.text == '#' || !next_word(&rest, &word)) continue;
        words++;
        has_unit |= is_unit(word);
    }
    while (leading < row->count && is_number(row->cells[leading])) leading++;
    const bool is_alike = row->count == data->cell_count;
    if (names->line && in->line > names->line && !has_unit &&
        (names->is_delimited
             ? row->count > 1 && row->separator == names->separator && (is_alike || numbers > 0)
             : is_alike && numbers > 0))
        return true;
    return leading >= tlrs_min(2, data->wanted) || numbers == 3 || (is_alike && numbers == 2) ||
           (row->count >= data->cell_count && words == 0);
}

/* Looks again at the lines above the data, now that the layout of the data is known. */
static tlrs_status check_head(tlrs_table in, const tlrs_table *data, const header *names,
                              tlrs_error *err) {
    static const char *const upward[] = {
        "positive up",    "positive upward", "positive upwards", "up positive", "up is positive",

        "z-up",           "z upward",        "z upwards",        "z is up",     "z points up",
        "z is elevation", "z = elevation",   "z=elevation",      NULL};
    while (tlrs_table_next_row(&in) && in.line < data->line) {
        const char *problem = NULL;
        if (may_be_faulty_row(&in, data, names))
            problem = "is neither a sound row nor plainly a title; correct it, or put # before it";
        else if (names_foreign_unit(&in))
            problem = in.wanted == 3
                          ? "names another unit than metres; convert the values"
                          : "names another unit than seconds or hertz; convert the values";
        else if (in.wanted == 3 && (mentions(whole_line(&in.row), upward) ||
                                    (!names->is_followed && names_other_columns(&in, data))))
            problem = OTHER_QUANTITY;
        if (problem)
            return TLRS_FAIL(err, TLRS_EDATA, "%s: line %" PRId64 " %s", in.path, in.line, problem);
    }
    return TLRS_OK;
}

/* Whether a row below a header has a number for its x, or after the header's last separator. */
static bool continues(const tlrs_table *in, const header *names) {
    const tlrs_row *row = &in->row;
    if (!names->line || row->is_comment) return false;
    if (row->count == names->cell_count && names->place[X] >= 0 &&
        is_number(row->cells[names->place[X]]))
        return true;
    const tlrs_cell last = row->cells[row->count - 1];
    int at = last.length;
    while (at > 0 && last.text[at - 1] != names->separator) at--;
    return names->is_delimited && at > 0 &&
           is_number((tlrs_cell){last.text + at, last.length - at});
}

tlrs_status tlrs_table_find_data(tlrs_table *in, tlrs_error *err) {
    const tlrs_table start = *in;
    header names = {0};
    bool found = false;
    while (!found && tlrs_table_next_row(in)) {
        found = looks_like_data(in) || continues(in, &names);
        if (!found && in->wanted == 3) consider_header(in, &names);
    }
    if (!found)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: holds no row of numbers; give %s a line", in->path,
                         in->wanted == 3 ? "one x y z" : "one number");
    in->cell_count = in->row.count;
    const int labels = in->cell_count == in->wanted + 1 && !is_number(in->row.cells[0]);
    for (int i = 0; i < in->wanted; i++) in->place[i] = labels + i;
    if (names.line) TLRS_TRY(follow_header(in, &names, err));
    if (names.line || in->cell_count == labels + in->wanted)
        return check_head(start, in, &names, err);
    return TLRS_FAIL(err, TLRS_EDATA, "%s: line %" PRId64 " has %d columns; give %s", in->path,
                     in->line, in->cell_count,
                     in->wanted == 3 ? "x y z, or a header that names them" : "one number a line");
}
