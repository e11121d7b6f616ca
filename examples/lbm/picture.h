#ifndef LBM_PICTURE_H
#define LBM_PICTURE_H

/* Stops the program unless `path` looks writable, so that a long run does not end in vain. */
void picture_check_path(const char *path);

/* A PNG of the vorticity of periodic velocities, stored as [y][x][2]: red turns anticlockwise. */
void picture_write(const char *path, const float *velocities, unsigned width, unsigned height);

#endif
