"""Optimiser steps."""
