from workbench.gui.view import request_opengl

request_opengl()
