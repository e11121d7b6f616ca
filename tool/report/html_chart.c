/* Rate against size, with sizes on a scale of powers of two. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "tool/report/html_parts.h"
#include "tool/report/topo_report.h"

enum { WIDTH = 500, HEIGHT = 250, LEFT = 44, RIGHT = 26, TOP = 24, BOTTOM = 26 };
enum { MAX_MODEL_CHARTS = 6, MODEL_POINTS = 19 };

static const char *const colours[] = {"#0b6bb5", "#d55e00", "#009e73", "#a6509a", "#b58900",
                                      "#56b4e9", "#555f6e", "#c62828", "#7a5230", "#6a5acd"};

typedef struct axes {
    double min_power, max_power;
    double top_gbps, step_gbps;
} axes;

static bool is_drawable(const html_point *point)
{
    return point->bytes > 0 && point->gbps > 0 && isfinite(point->gbps);
}

static axes fit_axes(const html_series *series, size_t count)
{
    axes fit = {.min_power = 64, .top_gbps = 1e-6};
    for (const html_series *line = series; line < series + count; line++) {
        for (const html_point *p = line->points; p < line->points + line->point_count; p++) {
            if (!is_drawable(p))
                continue;
            fit.min_power = fmin(fit.min_power, floor(log2((double)p->bytes)));
            fit.max_power = fmax(fit.max_power, ceil(log2((double)p->bytes)));
            fit.top_gbps = fmax(fit.top_gbps, p->gbps);
        }
    }
    fit.min_power = fmax(0, fmin(fit.min_power, fit.max_power - 2));
    fit.max_power = fmax(fit.max_power, fit.min_power + 2);
    static const double steps[] = {1, 2, 5, 10};
    double unit = pow(10, floor(log10(fit.top_gbps / 5)));
    for (size_t i = 0; i < COUNT_OF(steps) && 5 * fit.step_gbps < fit.top_gbps; i++)
        fit.step_gbps = steps[i] * unit;
    fit.top_gbps = ceil(fit.top_gbps / fit.step_gbps) * fit.step_gbps;
    return fit;
}

static double x_of(const axes *fit, double power)
{
    return LEFT +
           (WIDTH - LEFT - RIGHT) * (power - fit->min_power) / (fit->max_power - fit->min_power);
}

static double y_of(const axes *fit, double gbps)
{
    return HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * gbps / fit->top_gbps;
}

static void draw_axes(FILE *out, const axes *fit)
{
    fprintf(out, "<text class=\"minor\" x=\"%d\" y=\"11\" text-anchor=\"end\">GB/s</text>",
            LEFT - 6);
    for (long i = 0; i <= lround(fit->top_gbps / fit->step_gbps); i++) {
        double gbps = (double)i * fit->step_gbps;
        double y = y_of(fit, gbps);
        fprintf(out,
                "<path d=\"M%d %.1fH%d\" stroke=\"#e2e6ec\"/>"
                "<text class=\"minor\" x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>",
                LEFT, y, WIDTH - RIGHT, LEFT - 6, y + 3, gbps);
    }
    int stride = (int)ceil((fit->max_power - fit->min_power) / 6);
    for (int power = (int)fit->min_power; power <= (int)fit->max_power && power < 63;
         power += stride)
        fprintf(out, "<text class=\"minor\" x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>",
                x_of(fit, power), HEIGHT - BOTTOM + 16, text_of_size((size_t)1 << power).text);
}

static void draw_line(FILE *out, const axes *fit, const html_series *line, const char *colour)
{
    const html_point *end = line->points + line->point_count;
    fprintf(out, "\n<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\"%s points=\"", colour,
            line->dashed ? " stroke-dasharray=\"5 4\"" : "");
    for (const html_point *p = line->points; p < end; p++)
        if (is_drawable(p))
            fprintf(out, "%.1f,%.1f ", x_of(fit, log2((double)p->bytes)), y_of(fit, p->gbps));
    fputs("\"/>", out);
    for (const html_point *p = line->points; p < end; p++) {
        if (!is_drawable(p) || (line->dashed && line->point_count > 1))
            continue;
        fprintf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\"><title>",
                x_of(fit, log2((double)p->bytes)), y_of(fit, p->gbps), colour);
        html_text(out, line->label);
        fprintf(out, ", %s: %.3g GB/s</title></circle>", text_of_size(p->bytes).text, p->gbps);
    }
}

static void draw_chart(FILE *out, const html_series *series, size_t count)
{
    axes fit = fit_axes(series, count);
    fputs("<figure>", out);
    html_wrap(out, "<figcaption>", series->chart, "</figcaption>");
    fprintf(out,
            "<svg width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" role=\"img\" "
            "aria-label=\"Rate against size\">",
            WIDTH, HEIGHT, WIDTH, HEIGHT);
    draw_axes(out, &fit);
    for (size_t i = 0; i < count; i++)
        draw_line(out, &fit, &series[i], colours[i % COUNT_OF(colours)]);
    fputs("</svg><div>", out);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "<span class=\"key\"><i style=\"color:%s%s\"></i>",
                colours[i % COUNT_OF(colours)], series[i].dashed ? ";border-top-style:dashed" : "");
        html_text(out, series[i].label);
        fputs("</span>", out);
    }
    fputs("</div></figure>\n", out);
}

static bool same_chart(const html_series *a, const html_series *b)
{
    return strcmp(a->chart ? a->chart : "", b->chart ? b->chart : "") == 0;
}

void html_draw_charts(FILE *out, const html_series *series, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && same_chart(&series[first], &series[end]))
            end++;
        draw_chart(out, &series[first], end - first);
    }
}

static void draw_pair_model(FILE *out, const machine *m, size_t src, size_t dst)
{
    char title[64];
    short_text labels[ROUTE_COUNT];
    html_point points[ROUTE_COUNT][MODEL_POINTS];
    html_series series[ROUTE_COUNT] = {0};
    size_t count = 0;
    snprintf(title, sizeof title, "GPU %zu to %zu (%s)", src, dst,
             link_name(machine_pair_at(m, src, dst)->link).text);
    for (ferry_route route = FERRY_ROUTE_PEER; (int)route < ROUTE_COUNT; route++) {
        route_cost cost = plan_route_cost(m, src, dst, route);
        if (cost.gbps == 0)
            continue;
        for (size_t i = 0; i < MODEL_POINTS; i++) {
            size_t bytes = 4 * KIB << i;
            points[count][i] =
                (html_point){bytes, (double)bytes / route_cost_seconds(cost, bytes) / 1e9};
        }
        snprintf(labels[count].text, sizeof labels[count].text, "%s, from %s rate",
                 route_name(route), cost.measured ? "a measured" : "an estimated");
        series[count] = (html_series){title, labels[count].text, points[count], MODEL_POINTS, true};
        count++;
    }
    draw_chart(out, series, count);
}

void html_draw_model(FILE *out, const machine *m)
{
    pair_class classes[MAX_PAIR_CLASSES];
    size_t count = topo_classify_pairs(m, classes);
    size_t drawn = 0;
    for (size_t i = 0; i < count && drawn < MAX_MODEL_CHARTS; i++) {
        if (classes[i].planned.cost.gbps == 0)
            continue;
        if (drawn++ == 0)
            fputs("<h2>Rate against size</h2>\n<p class=\"quiet\">Modelled as latency plus "
                  "bandwidth, for one pair of each kind. These curves are not measurements.</p>\n",
                  out);
        draw_pair_model(out, m, classes[i].src, classes[i].dst);
    }
}
