#include "io/text/table_row.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* A comma separates unless it sits between digits on a line that blanks divide as well. */
static char find_separator(const char *start, const char *end) {
    bool quoted = false, comma = false, loose_comma = false, blank = false;
    int tab_runs = 0;
    for (const char *at = start; at < end; at++) {
        quoted ^= *at == '"';
        if (quoted) continue;
        if (*at == ';' || *at == '|') return *at;
        blank |= is_blank(*at);
        tab_runs += *at == '\t' && at[1] != '\t';
        comma |= *at == ',';
        loose_comma |= *at == ',' && (at == start || !is_digit(at[-1]) || !is_digit(at[1]));
    }
    if (loose_comma || (comma && !blank)) return ',';
    return tab_runs >= 2 ? '\t' : ' ';
}

static tlrs_cell trim(const char *start, const char *end) {
    while (start < end && (is_blank(*start) || *start == '"')) start++;
    while (start < end && (is_blank(end[-1]) || end[-1] == '"')) end--;
    return (tlrs_cell){start, (int)(end - start)};
}

/* A spreadsheet writes #VALUE!, #N/A or #### in place of a number; that is no comment. */
static bool is_failed_formula(const char *text) {
    const size_t length = strcspn(text, ",; \t\n");
    if (length < 3) return false;
    if (strspn(text, "#") == length) return text[length] && strchr(",;\t", text[length]);
    return strchr("!?", text[length - 1]) || strncmp(text, "#N/A", 4) == 0 ||
           strncmp(text, "#NV", 3) == 0;
}

/* Names may hold % or !, so those begin a remark only after a number and before more than a
 * separator. */
static bool begins_remark(const char *line, const char *mark) {
    if (*mark == '#') return !is_failed_formula(mark);
    if ((*mark != '%' && *mark != '!') || strchr(",;|\t", mark[1])) return false;
    while (mark > line && is_blank(mark[-1])) mark--;
    return mark > line && (is_digit(mark[-1]) || mark[-1] == '.');
}

void tlrs_row_split(const char **text, tlrs_row *row) {
    const char *at = *text + strspn(*text, " \t"), *end = at + strcspn(at, "\n");
    *text = end + (*end == '\n');
    row->is_comment = (*at == '#' && !is_failed_formula(at)) || *at == '%' || *at == '!';
    if (row->is_comment) at += strspn(at, "#%! \t");
    for (const char *remark = at; remark + 1 < end; remark++)
        if (is_blank(*remark) && begins_remark(at, remark + 1)) end = remark;
    while (end > at && is_blank(end[-1])) end--;
    row->separator = find_separator(at, end);
    row->count = 0;
    for (int index = 0; at < end && index < TLRS_MOST_CELLS; index++) {
        const char *start = at;
        for (bool quoted = false; at < end; at++) {
            quoted ^= *at == '"';
            if (!quoted && (row->separator == ' ' ? is_blank(*at) : *at == row->separator)) break;
        }
        row->cells[index] = trim(start, at);
        if (row->cells[index].length) row->count = index + 1;
        if (at < end) at += is_blank(row->separator) ? strspn(at, " \t") : 1;
    }
}

/* Copies a sign and the digits before the decimal mark; false if they are grouped wrongly. */
static bool copy_whole_part(const char **at, const char *end, char mark, char **out) {
    if (**at == '+' || **at == '-') *(*out)++ = *(*at)++;
    const bool starts_with_zero = **at == '0';
    int run = 0, groups = 0;
    for (; *at < end && **at != mark; ++*at) {
        if (is_digit(**at)) {
            *(*out)++ = **at;
            run++;
        } else if (strchr(".,' ", **at)) {
            if (starts_with_zero || run < (groups ? 3 : 1) || run > 3) return false;
            groups++;
            run = 0;
        } else {
            break;
        }
    }
    return !groups || (run == 3 && (*at == end || **at == mark));
}

bool tlrs_cell_number(tlrs_cell cell, char mark, double *value) {
    char plain[128], *out = plain, *parsed;
    const char *at = cell.text, *end = at + cell.length;
    if (cell.length == 0 || cell.length >= (int)sizeof plain) return false;
    if (!copy_whole_part(&at, end, mark, &out)) return false;
    for (; at < end; at++) {
        if (*at == mark)
            *out++ = '.';
        else if (strchr("eEdD", *at)) /* Fortran writes 1.5D+03 */
            *out++ = 'e';
        else if (is_digit(*at) || *at == '+' || *at == '-')
            *out++ = *at;
        else
            return false;
    }
    *out = '\0';
    *value = strtod(plain, &parsed);
    return parsed != plain && parsed == out && isfinite(*value);
}

bool tlrs_cell_begins(tlrs_cell cell, const char *word) {
    const int length = (int)strlen(word);
    return cell.length >= length && strncasecmp(cell.text, word, (size_t)length) == 0 &&
           (cell.length == length || !isalpha((unsigned char)cell.text[length]));
}
