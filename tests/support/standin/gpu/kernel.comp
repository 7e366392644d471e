#version 450
layout(binding = 0) buffer Out { int value; };
void main() { value = 1; }
