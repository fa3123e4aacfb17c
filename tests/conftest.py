import signal

# A job that a script starts in the background ignores Ctrl-C, and so would the commands that the
# tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
