package main

var routeJobs = []limitJob{}
