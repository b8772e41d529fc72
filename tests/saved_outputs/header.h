/* The labels of top.v, in UTF-8, and what its inputs need. */
#ifndef TOP_H
#define TOP_H
