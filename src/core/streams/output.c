#include "core/streams/output.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/state/sites.h"

/* Whether the digits that a format drops are exactly a half. */
static bool is_tie(double number, int precision, char letter)
{
    static const char half[] = "5000000000000000000000000000000";
    const int dropped = sizeof half - 1;
    char digits[512];
    int kept = letter == 'g' && precision > 0 ? precision - 1 : precision;
    snprintf(digits, sizeof digits, letter == 'f' ? "%.*f" : "%.*e", kept + dropped, number);
    const char *point = strchr(digits, '.');
    return point && strncmp(point + 1 + kept, half, (size_t)dropped) == 0;
}

/* LuaJIT rounds a tie away from zero, and printf to even. */
static void write_real(double number, bool with_sign, int width, int precision, char letter)
{
    int rounding = fegetround();
    if (is_tie(number, precision, letter))
        fesetround(number < 0 ? FE_DOWNWARD : FE_UPWARD);
    if (with_sign && !signbit(number))
        putchar('+');
    printf(letter == 'e' ? "%*.*e" : letter == 'f' ? "%*.*f" : "%*.*g", width, precision, number);
    fesetround(rounding);
}

/* Writes a value as LuaJIT does, and returns the end of its format. */
static const char *write_value(const char *format, uint64_t bits)
{
    if (*format == 'b') {
        fputs(bits ? "true" : "false", stdout);
    } else if (*format == 'i') {
        printf("%" PRId64 "LL", (int64_t)bits);
    } else if (*format == 'u') {
        printf("%" PRIu64 "ULL", bits);
    } else {
        char *end;
        int width = (int)strtol(format, &end, 10);
        int precision = (int)strtol(end + 1, &end, 10);
        double number;
        memcpy(&number, &bits, sizeof number);
        write_real(isnan(number) ? fabs(number) : number, *format == '+', width, precision, *end);
        format = end;
    }
    return format;
}

static void write_line(const mf_output_line *line)
{
    int length;
    int used = 0;
    const char *text = mf_site_text(line->site, &length);
    for (const char *at = text; at < text + length; at++) {
        if (*at != 1)
            putchar(*at);
        else if (*++at == 'n')
            putchar('\n');
        else if (used < MF_LINE_VALUES)
            at = write_value(at, line->values[used++]);
    }
}

static int by_ticket(const void *a, const void *b)
{
    uint64_t first = (*(mf_output_line *const *)a)->ticket;
    uint64_t second = (*(mf_output_line *const *)b)->ticket;
    return (first > second) - (first < second);
}

void mf_flush_output(mf_output *output)
{
    if (!__atomic_load_n(&output->pending, __ATOMIC_ACQUIRE))
        return;
    __atomic_store_n(&output->pending, 0, __ATOMIC_SEQ_CST);
    mf_output_line *complete[MF_OUTPUT_LINES];
    size_t count = 0;
    for (mf_output_line *line = output->lines; line < output->lines + MF_OUTPUT_LINES; line++)
        if (__atomic_load_n(&line->site, __ATOMIC_SEQ_CST) > 1)
            complete[count++] = line;
    qsort((void *)complete, count, sizeof(mf_output_line *), by_ticket);
    for (size_t k = 0; k < count; k++) {
        write_line(complete[k]);
        __atomic_store_n(&complete[k]->site, 0, __ATOMIC_RELEASE);
    }
    fflush(stdout);
    if (__atomic_exchange_n(&output->overflowed, 0, __ATOMIC_ACQ_REL))
        fprintf(stderr,
                "moonflow: kernels printed over %d lines between two waits; the rest are dropped\n",
                MF_OUTPUT_LINES);
}
