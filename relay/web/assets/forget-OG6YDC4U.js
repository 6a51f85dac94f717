import{a as o}from"./chunk-UVH6T5E4.js";import"./chunk-FDMVNDXW.js";import"./chunk-MZ7DNSGP.js";export{o as forget};
