// What the statements that hooks.cmake adds to an engine's functions call.
extern "C" {
void variantkit_load_on_demand();
bool variantkit_can_compute(const char *caller);
int variantkit_limit_threads(int threads);
}
