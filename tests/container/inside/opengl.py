"""Print the name of the OpenGL renderer that a native program gets on the display."""

from ctypes import CDLL, c_char_p, c_int, c_ulong, c_void_p

GLX_RGBA, GL_RENDERER = 4, 0x1F01

x11, gl = CDLL("libX11.so.6"), CDLL("libGL.so.1")
x11.XOpenDisplay.restype = gl.glXChooseVisual.restype = gl.glXCreateContext.restype = c_void_p
gl.glGetString.restype = c_char_p

display = c_void_p(x11.XOpenDisplay(None))
visual = c_void_p(gl.glXChooseVisual(display, 0, (c_int * 2)(GLX_RGBA, 0)))
context = c_void_p(gl.glXCreateContext(display, visual, None, True))
gl.glXMakeCurrent(display, c_ulong(x11.XDefaultRootWindow(display)), context)
print(gl.glGetString(GL_RENDERER).decode())
