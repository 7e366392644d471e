// The functions that a core's hooks call. They are defined in loader/loader.c and threads.c.
extern "C" {
void variantkit_load_on_demand();
bool variantkit_can_compute(const char *caller);
int variantkit_limit_threads(int threads);
}
