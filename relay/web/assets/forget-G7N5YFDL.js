import{a as o}from"./chunk-W4QS3T4L.js";import"./chunk-FQMRIQSJ.js";import"./chunk-4IS6B3QX.js";export{o as forget};
