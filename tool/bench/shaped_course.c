#include "tool/bench/shaped_course.h"

#include "base/error.h"

static ferry_status refill(const shaped_course *self, size_t shift)
{
    const course *on = self->course;
    lane *check = &on->from->check;
    void *src = ferry_buffer_native(self->src);
    if (station_is_host(on->from))
        return lane_write(check, src, 0, on->payload + shift, on->size);
    return check->ops->copy(check, src, check, on->src_native, shift, on->size);
}

static ferry_status refill_for(const contender *entry, size_t shift)
{
    return refill(*(shaped_course **)entry->state, shift);
}

ferry_status shaped_course_open(shaped_course *self, const shape_spec *spec)
{
    course *on = self->course;
    TRY(shape_open(&self->shape, spec));
    TRY(course_alloc(on, on->from, on->to, on->size, &self->src));
    TRY(refill(self, 0));
    checker_close(&on->checker);
    return checker_open_cells(&on->checker, on->to, on->dst_native, on->size, on->payload,
                              &self->shape.map);
}

void shaped_course_close(shaped_course *self)
{
    checker_close(&self->course->checker);
    ferry_buffer_release(self->src);
    shape_close(&self->shape);
}

contender shaped_contender(const char *name, contender_step *run, void *state)
{
    shaped_course *self = *(shaped_course **)state;
    return (contender){
        .timing.name = name,
        .run = run,
        .prepare = refill_for,
        .state = state,
        .checker = &self->course->checker,
    };
}
