package main

var steadyJobs = []limitJob{}
